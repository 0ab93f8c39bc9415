#pragma once

#include <any>
#include <string>
#include <string_view>

namespace starling {

// The values of ops as checkpoints hold them: a byte for the type, then the numbers as they are in
// memory. Tensors come back on the CPU.

std::string value_to_bytes(const std::any& value);
std::any value_from_bytes(std::string_view bytes);

}  // namespace starling
