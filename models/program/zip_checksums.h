#pragma once

#include <string>
#include <string_view>

namespace starling {

/// Throws an InputError unless every member of a zip file matches its CRC. PyTorch writes those,
/// but never reads them, and so would load damaged weights.
void require_zip_checksums(std::string_view bytes, const std::string& source);

}  // namespace starling
