#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace starling {

/// An array of bytes in the IDX format of MNIST.
struct IdxArray {
  std::vector<int> shape;
  std::span<const std::uint8_t> values;  ///< Points into the parsed bytes.
};

/// `source` names the file in errors.
IdxArray parse_idx(std::string_view bytes, int dimensions, const std::string& source);

}  // namespace starling
