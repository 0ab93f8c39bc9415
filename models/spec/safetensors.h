#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/spec/architecture.h"

namespace starling {

// Weights in the safetensors format, under the names and shapes of the same torch.nn.Sequential.

/// A whole file. `number_bits` is 32 or 64.
std::string to_safetensors(const Layout& layout, std::span<const double> weights, int number_bits);

struct StoredWeights {
  int size = 0;
  std::vector<double> numbers;
};

/// Finds the size whose tensors the file holds, as float16, bfloat16, float32 or float64. Anything
/// else is an InputError at `source`.
StoredWeights from_safetensors(std::string_view bytes, const Architecture& architecture,
                               const std::string& source);

}  // namespace starling
