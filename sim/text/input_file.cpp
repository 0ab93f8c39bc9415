#include "sim/text/input_file.h"

#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

void refuse_pickle(std::string_view bytes, const std::string& path) {
  if (bytes.size() < 2 || bytes[0] != '\x80' || bytes[1] < 2 || bytes[1] > 5) return;
  throw InputError({path},
                   text("this is a Python pickle. Turn it into CSV with: python -c \"import "
                        "pandas; pandas.read_pickle('{}').to_csv('table.csv')\"",
                        path));
}

}  // namespace

InputFile::InputFile(const Settings& settings, std::string_view key) : path(settings.text(key)) {
  try {
    content = read_bytes(path, kMostBytes);
  } catch (const InputError& error) {
    settings.fail(key, text("is {}", error.what()));
  }
  refuse_pickle(content, path);
  sha256 = starling::sha256(content);
  content = decode_text(std::move(content), path);
}

}  // namespace starling
