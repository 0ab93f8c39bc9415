#pragma once

#include "models/spec/problem.h"

namespace starling {

/// About how many bytes an op works in, beside its inputs and outputs, as one of `together` that
/// are computed in a batch.
double working_bytes(const Op& op, const Problem& problem, const ComputeSettings& settings,
                     std::int64_t together);

}  // namespace starling
