#include "sim/io/files.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "sim/base/errors.h"
#include "sim/io/byte_stream.h"
#include "sim/io/decoding.h"
#include "sim/io/running_sha256.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void refuse_pickle(std::string_view bytes, const std::string& path) {
  if (bytes.size() < 2 || bytes[0] != '\x80' || bytes[1] < 2 || bytes[1] > 5) return;
  // FedScale keeps a dict for each client, and in its traces two lists of times.
  const bool has_periods = bytes.find("inactive") != std::string_view::npos &&
                           bytes.find("finish_time") != std::string_view::npos;
  const char* table =
      has_periods ? "pd.DataFrame([(k, *p) for k, v in t.items() for p in zip(v['active'], "
                    "v['inactive'])], columns=['device', 'start', 'end'])"
                  : "(pd.DataFrame.from_dict(t, orient='index').rename_axis('device') if "
                    "isinstance(t, dict) and all(isinstance(v, dict) for v in t.values()) else "
                    "pd.DataFrame(t))";
  throw InputError({path}, text("this is a Python pickle. Turn it into CSV with: python -c "
                                "\"import sys, pandas as pd; t = pd.read_pickle(sys.argv[1]); "
                                "{}.to_csv('table.csv')\" '{}'",
                                table, joined(split(path, '\''), "'\\''")));
}

}  // namespace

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

InputFile::InputFile(const Settings& settings, std::string_view key)
    : InputFile(settings, key, settings.text(key)) {}

InputFile::InputFile(const Settings& settings, std::string_view key, std::string file)
    : path(std::move(file)) {
  try {
    content = read_bytes(path, kMostBytes);
  } catch (const InputError& error) {
    settings.fail(key, text("is {}", error.what()));
  }
  refuse_pickle(content, path);
  sha256 = starling::sha256(content);
  content = decode_text(std::move(content), path, settings);
}

}  // namespace starling
