#pragma once

#include "models/spec/problem.h"

namespace starling {

/// About how long one core takes for an op, by its FLOPs and its bytes. It serves to share out
/// work, and no result depends on it.
double guess_seconds(const Op& op, const Problem& problem);

}  // namespace starling
