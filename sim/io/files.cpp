#include "sim/io/files.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "sim/base/errors.h"
#include "sim/io/byte_stream.h"
#include "sim/io/running_sha256.h"

namespace starling {

std::string read_bytes(const std::string& path, std::size_t limit) {
  std::error_code ignored;
  std::ifstream file = open_to_read(path);
  std::string bytes;
  if (const auto size = std::filesystem::file_size(path, ignored); !ignored) {
    if (size > limit) refuse_size(path, limit);
    bytes.reserve(size);
  }
  std::string block(kBlockBytes, '\0');
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    if (bytes.size() + file.gcount() > limit) refuse_size(path, limit);
    bytes.append(block, 0, file.gcount());
  }
  if (file.bad())
    throw InputError({path}, "cannot read it: " + std::generic_category().message(errno));
  return unzipped(std::move(bytes), path, limit);
}

std::string unzipped(std::string bytes, const std::string& path, std::size_t limit) {
  if (!is_gzip(bytes)) return bytes;

  // Measured first, so that a small file which unzips to a huge one never takes the memory.
  std::size_t length = 0;
  gunzip(bytes, path, [&](std::string_view piece) {
    length += piece.size();
    if (length > limit) refuse_size(path, limit);
  });
  std::string whole;
  whole.reserve(length);
  gunzip(bytes, path, [&](std::string_view piece) { whole += piece; });
  return whole;
}

void write_whole(const std::string& path, std::string_view content, const std::string& tag) {
  const std::string partial = path + tag + ".partial";
  std::ofstream file(partial, std::ios::binary);
  file << content;
  file.close();
  if (!file) {
    const int cause = errno;
    std::error_code ignored;
    std::filesystem::remove(partial, ignored);
    throw std::system_error(cause, std::generic_category(), "cannot write " + path);
  }
  std::filesystem::rename(partial, path);
}

std::string sha256(std::string_view bytes) {
  RunningSha256 hash;
  hash.add(bytes);
  return hash.finish();
}

std::string sha256_of_file(const std::string& path) {
  std::ifstream file = open_to_read(path);
  RunningSha256 hash;
  std::string block(kBlockBytes, '\0');
  while (file.read(block.data(), std::ssize(block)).gcount() > 0)
    hash.add(std::string_view(block).substr(0, file.gcount()));
  if (file.bad()) throw InputError({path}, "cannot read it to its end");
  return hash.finish();
}

}  // namespace starling
