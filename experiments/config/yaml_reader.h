#pragma once

#include <string>

#include "sim/settings/node.h"

namespace starling {

/// Reads a YAML file strictly: `<<` merges, a repeated key is an error, and scalars stay as typed.
Node read_yaml_file(const std::string& path);

/// The same for text. If `origin.line` is 0, as for an option, every node is placed at `origin`.
Node parse_yaml(const std::string& content, const Location& origin);

}  // namespace starling
