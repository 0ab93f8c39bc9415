#pragma once

#include "models/backend/cpu/compiler/loop_planning.h"

namespace starling::compiler {

/// Where a view starts in a run. Both are in bytes.
struct Address {
  int region = kArena;
  Index offset = 0, repeat_stride = 0;
};

/// Gives each buffer a place in one arena, which it has from its first writer to its last reader.
class MemoryPlan {
 public:
  /// `loops` has an entry for each group, which is empty if that is no loop.
  MemoryPlan(const Graph& graph, const std::vector<Group>& groups,
             const std::vector<std::optional<PlannedLoop>>& loops, Index number_bytes);

  Index bytes() const { return end_; }
  Address of(const View& view) const;

 private:
  Index item_bytes(int buffer) const;
  Index bytes_of(int buffer) const;
  Index take(Index bytes);
  void give_back(Index offset, Index bytes);

  const Graph* graph_;
  Index number_bytes_;
  std::vector<Index> offsets_;
  std::map<Index, Index> gaps_;  ///< Their lengths, by where they start.
  Index end_ = 0;
};

}  // namespace starling::compiler
