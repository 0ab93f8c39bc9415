#pragma once

#include <memory>
#include <vector>

#include "sim/dataflow/op.h"

namespace starling {

/// Reorders ops if they then hold far less memory at once. Each still follows those that it reads.
///
/// Clients that finish at one instant all train before the server adds the first of them. In the
/// new order each is added, and so freed, before the next one trains.
void order_frugally(std::vector<std::unique_ptr<Op>>& ops);

}  // namespace starling
