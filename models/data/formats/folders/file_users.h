#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/settings/settings.h"

namespace starling {

struct UsersFile {
  std::string path;  ///< In its bundle, without the folders that all files share.
  std::string name;  ///< The same without its split's word.
  bool is_for_training = false;
};

/// The user whose examples each file holds, if it has one. That is the file itself or, among
/// folders, the folder that it is in. `source` names the bundle in the log.
std::vector<std::optional<std::string>> users_of_files(const std::vector<UsersFile>& files,
                                                       const Settings& settings,
                                                       const std::string& source);

}  // namespace starling
