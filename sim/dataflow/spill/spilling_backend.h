#pragma once

#include "sim/dataflow/op.h"

namespace starling {

/// Gives the values of `inner`, but keeps only `most_bytes` of them in memory between ops. Those
/// that were used longest ago wait in a file in `folder`.
std::unique_ptr<Backend> make_spilling_backend(std::unique_ptr<Backend> inner,
                                               const std::string& folder, std::int64_t most_bytes);

}  // namespace starling
