#include <filesystem>
#include <iostream>

#include "sim/base/errors.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"
#include "starting_configs.h"
#include "tools/cli/commands.h"

namespace starling {

std::vector<std::string> kinds_of_study() {
  std::vector<std::string> kinds;
  for (const auto& [kind, config] : kStartingConfigs) kinds.emplace_back(kind);
  return kinds;
}

int init_command(const std::string& kind, const StudyOptions& options) {
  const std::string path = options.out.value_or(kind + ".yaml");
  if (std::filesystem::is_directory(path))
    throw InputError({path}, "this is a folder; give --out a file name, such as study.yaml");
  if (!std::filesystem::is_directory(std::filesystem::absolute(path).parent_path()))
    throw InputError({path}, "its folder does not exist; make it, or choose another --out");
  if (!options.force && std::filesystem::exists(path))
    throw InputError({path}, "this file exists; choose another --out, or replace it with --force");
  for (const auto& [name, config] : kStartingConfigs) {
    if (name == kind) write_whole(path, config);
  }
  std::cout << text("Wrote {}. Edit it, and then give it to 'starling run'.\n", path);
  return kExitDone;
}

}  // namespace starling
