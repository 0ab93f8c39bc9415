#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "models/program/export_archive.h"

namespace starling {

/// Reads the model.json of an exported program. `name_of` gives the name that a tensor of the file
/// has in the program. What cannot be run is a std::invalid_argument.
ExportedProgram read_program_json(const nlohmann::json& model,
                                  const std::function<std::string(const std::string&)>& name_of);

/// Throws an InputError unless every member of a zip file matches its CRC. PyTorch writes those,
/// but never reads them, and so would load damaged weights.
void require_zip_checksums(std::string_view bytes, const std::string& source);

}  // namespace starling
