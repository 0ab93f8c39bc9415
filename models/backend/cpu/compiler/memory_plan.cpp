#include "models/backend/cpu/compiler/memory_plan.h"

#include <algorithm>

namespace starling::compiler {
namespace {

constexpr Index kUnplaced = -1;

/// The buffers of the arena that a group reads or writes.
std::vector<int> buffers_used(const Graph& graph, const Group& group,
                              const std::optional<PlannedLoop>& loop) {
  std::vector<int> used;
  const Node& node = *group.nodes.front();
  for (const std::vector<View>* views :
       loop ? std::vector{&loop->accesses} : std::vector{&node.inputs, &node.outputs}) {
    for (const View& view : *views) {
      if (!view.is_literal() && graph.buffers[view.buffer].region == kArena)
        used.push_back(view.buffer);
    }
  }
  return used;
}

}  // namespace

MemoryPlan::MemoryPlan(const Graph& graph, const std::vector<Group>& groups,
                       const std::vector<std::optional<PlannedLoop>>& loops, Index number_bytes)
    : graph_(&graph), number_bytes_(number_bytes), offsets_(graph.buffers.size(), kUnplaced) {
  constexpr Index kPassedOn = -1;
  std::vector<Index> last_use(graph.buffers.size(), kPassedOn);
  for (Index now = 0; now < std::ssize(groups); ++now) {
    for (const int buffer : buffers_used(graph, groups[now], loops[now])) last_use[buffer] = now;
  }
  for (const View& result : graph.results) last_use[result.buffer] = std::ssize(groups);
  for (Index now = 0; now < std::ssize(groups); ++now) {
    for (const auto& [written, read] :
         loops[now] ? loops[now]->may_overwrite : std::vector<std::pair<int, int>>()) {
      if (last_use[read] != now || offsets_[written] != kUnplaced) continue;
      offsets_[written] = offsets_[read];
      last_use[read] = kPassedOn;
    }
    const std::vector<int> used = buffers_used(graph, groups[now], loops[now]);
    for (const int buffer : used) {
      if (offsets_[buffer] == kUnplaced) offsets_[buffer] = take(bytes_of(buffer));
    }
    for (const int buffer : used) {
      if (last_use[buffer] != now) continue;
      give_back(offsets_[buffer], bytes_of(buffer));
      last_use[buffer] = kPassedOn;
    }
  }
}

Address MemoryPlan::of(const View& view) const {
  if (view.is_literal()) return {};
  const int region = graph_->buffers[view.buffer].region;
  const Index each = item_bytes(view.buffer);
  return {region, (region == kArena ? offsets_[view.buffer] : 0) + (view.offset * each),
          view.repeat_stride * each};
}

Index MemoryPlan::item_bytes(int buffer) const {
  const Index own = graph_->buffers[buffer].item_bytes;
  return own > 0 ? own : number_bytes_;
}

Index MemoryPlan::bytes_of(int buffer) const {
  constexpr Index kLine = 64;
  constexpr Index kPage = 4096;
  const Index bytes =
      rounded_up(std::max<Index>(graph_->buffers[buffer].count, 1) * item_bytes(buffer), kLine);
  // Buffers that lie whole pages apart would fall on the same cache sets.
  return bytes + (bytes < kPage ? 0 : 5 * kLine);
}

Index MemoryPlan::take(Index bytes) {
  auto gap = std::ranges::find_if(gaps_, [&](const auto& own) { return own.second >= bytes; });
  if (gap == gaps_.end() && !gaps_.empty() &&
      gaps_.rbegin()->first + gaps_.rbegin()->second == end_)
    --gap;
  const auto [offset, length] = gap == gaps_.end() ? std::pair<const Index, Index>(end_, 0) : *gap;
  gaps_.erase(offset);
  if (length > bytes) gaps_[offset + bytes] = length - bytes;
  end_ = std::max(end_, offset + bytes);
  return offset;
}

void MemoryPlan::give_back(Index offset, Index bytes) {
  auto gap = gaps_.emplace(offset, bytes).first;
  if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) --gap;
  for (auto next = std::next(gap); next != gaps_.end() && gap->first + gap->second == next->first;
       next = gaps_.erase(next))
    gap->second += next->second;
}

}  // namespace starling::compiler
