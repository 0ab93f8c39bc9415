#pragma once

#include <cstdint>
#include <vector>

#include "models/spec/layout.h"
#include "sim/base/random.h"

namespace starling {

enum class Init : std::uint8_t {
  kTorch,   ///< Weights and biases uniform within 1/sqrt(fan in), as torch.nn does.
  kGlorot,  ///< Weights uniform within sqrt(6/(fan in + fan out)); zero biases.
};

/// Drawn on the host, so that every compute device starts from the same numbers.
std::vector<double> initial_weights(const Layout& layout, Init init, RandomKey key);

}  // namespace starling
