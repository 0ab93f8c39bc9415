#include "sim/io/input_file.h"

#include "sim/io/decoding.h"
#include "sim/io/files.h"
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
