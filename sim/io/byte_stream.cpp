#include "sim/io/byte_stream.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>

#include "sim/base/errors.h"
#include "sim/io/running_sha256.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// zlib's gzread can take a file that is cut short for one that is still being written.
/// `zipped` is the first piece, and `more` gives the others, and then an empty one.
void gunzip(std::string_view zipped, const std::function<std::string_view()>& more,
            const std::string& path, const TakePiece& take) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::string block(kBlockBytes, '\0');
  while (true) {
    if (zipped.empty()) zipped = more();
    const std::size_t offered = std::min(zipped.size(), kBlockBytes);
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(zipped.data()));
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END)
      throw InputError({path}, "this gzip file is damaged or cut short");
    zipped.remove_prefix(offered - stream.avail_in);
    take(std::string_view(block).substr(0, block.size() - stream.avail_out));
    if (status != Z_STREAM_END) continue;
    // Zeros may pad the file, and another gzip file may follow.
    while (zipped.find_first_not_of('\0') == std::string_view::npos) {
      zipped = more();
      if (zipped.empty()) return;
    }
    inflateReset(&stream);
  }
}

}  // namespace

void refuse_size(const std::string& path, std::size_t limit) {
  throw InputError({path},
                   "it holds more than the limit of " + bytes_text(static_cast<double>(limit)));
}

void gunzip(std::string_view zipped, const std::string& path, const TakePiece& take) {
  gunzip(zipped, [] { return std::string_view(); }, path, take);
}

bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

std::ifstream open_to_read(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    throw InputError({path}, "this is a folder; give a file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError({path}, "cannot open it: " + std::generic_category().message(errno));
  return file;
}

std::string stream_bytes(std::istream& file, const std::string& path, std::size_t limit,
                         const TakePiece& take) {
  std::string block(kBlockBytes, '\0');
  const auto next_block = [&] {
    if (file.read(block.data(), std::ssize(block)).bad())
      throw InputError({path}, "cannot read it: " + std::generic_category().message(errno));
    return std::string_view(block).substr(0, file.gcount());
  };
  RunningSha256 hash;
  std::size_t length = 0;
  const auto pass_on = [&](std::string_view piece) {
    length += piece.size();
    if (length > limit) refuse_size(path, limit);
    hash.add(piece);
    take(piece);
  };
  std::string_view piece = next_block();
  if (is_gzip(piece)) {
    gunzip(piece, next_block, path, pass_on);
  } else {
    for (; !piece.empty(); piece = next_block()) pass_on(piece);
  }
  return hash.finish();
}

}  // namespace starling
