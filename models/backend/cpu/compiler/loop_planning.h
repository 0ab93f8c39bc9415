#pragma once

#include "models/backend/cpu/compiler/fusion.h"

namespace starling::compiler {

/// A group of loop nodes as the kernel takes it.
struct PlannedLoop {
  Loop loop;
  std::vector<View> accesses;
  /// What reductions add to, and the number that each starts from.
  std::vector<std::pair<View, double>> totals;
  /// Pairs of buffers: one that it writes, and one that it has finished reading at each place by
  /// then. The first may take the second's memory.
  std::vector<std::pair<int, int>> may_overwrite;
};

/// `readers` is as Graph::count_readers() gives it. What only the group reads is never stored.
PlannedLoop plan_loop(const Graph& graph, const Group& group, const std::vector<int>& readers,
                      Index number_bytes);

}  // namespace starling::compiler
