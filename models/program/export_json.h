#pragma once

#include <nlohmann/json.hpp>

#include "models/program/export_archive.h"

namespace starling {

/// Reads the model.json of an exported program. `name_of` gives the name that a tensor of the file
/// has in the program. What cannot be run is a std::invalid_argument.
ExportedProgram read_program_json(const nlohmann::json& model,
                                  const std::function<std::string(const std::string&)>& name_of);

}  // namespace starling
