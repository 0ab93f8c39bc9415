#pragma once

#include "sim/dataflow/distributed/placement/op_window.h"

namespace starling {

/// Sorts placed ops into windows, for ranks that batch. No window reads what a window of its own
/// wave makes, so the ranks run a wave at the same time. A window's values take about
/// `window_bytes` at most. Observations get windows of their own, and change no other.
void arrange_in_windows(const OpWindow& window, int ranks, std::int64_t window_bytes,
                        Placement& placement);

}  // namespace starling
