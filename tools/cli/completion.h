#pragma once

#include <map>
#include <string>
#include <vector>
#include "experiments/catalog.h"

namespace starling {

/// A script for bash or zsh to source. `flags` are those of each command.
std::string completion_script(const std::string& shell,
                              const std::map<std::string, std::vector<std::string>>& flags,
                              const Catalog& catalog);

}  // namespace starling
