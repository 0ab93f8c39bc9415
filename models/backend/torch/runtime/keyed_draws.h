#pragma once

#include <ATen/core/Tensor.h>
#include "sim/base/random.h"

// The numbers of keyed_streams.h, made on the device. Keys and places are int64 tensors.

namespace starling {

/// For each of `keys`, a row of `count` numbers in [0, 1), of 24 bits each.
at::Tensor keyed_uniform(const at::Tensor& keys, std::int64_t stream, std::int64_t count,
                         at::ScalarType type);

/// The same draws as doubles, with all 53 bits. The first 24 are those of keyed_uniform().
at::Tensor keyed_uniform_of_53_bits(const at::Tensor& keys, std::int64_t stream,
                                    std::int64_t count);

/// As doubles: what Random(key).uniform() gives after it has been called `place` times.
at::Tensor uniform_of_random(const at::Tensor& keys, const at::Tensor& places);

}  // namespace starling
