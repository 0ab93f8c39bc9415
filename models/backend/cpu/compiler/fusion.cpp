#include "models/backend/cpu/compiler/fusion.h"

#include <algorithm>
#include <queue>
#include <ranges>
#include <set>
#include <stdexcept>

#include "models/backend/cpu/compiler/simplification.h"

namespace starling::compiler {
namespace {

void put_in_memory_order(Node& loop) {
  const Extents order =
      (loop.kind == Node::Kind::kMap ? loop.outputs : loop.inputs).front().order();
  boost::container::small_vector<View*, 4> views;
  for (std::vector<View>* some : {&loop.inputs, &loop.outputs}) {
    for (View& view : *some) views.push_back(&(view = view.permuted(order)));
  }
  merge_axes(views);
}

/// A sink may update its weights in place.
void put_sinks_after_readers(const Graph& graph, const std::vector<int>& weight_readers,
                             std::vector<std::vector<int>>& successors) {
  for (int place = 0; place < std::ssize(graph.nodes); ++place) {
    const std::optional<SinkPlace>& sink = graph.nodes[place].sink;
    if (!sink) continue;
    for (const int reader : weight_readers) {
      if (reader != place && reads_weights(graph, graph.nodes[reader], *sink))
        successors[reader].push_back(place);
    }
  }
}

/// For each node, those that must come after it.
std::vector<std::vector<int>> find_successors(const Graph& graph) {
  std::vector<std::vector<int>> successors(graph.nodes.size());
  std::vector<std::vector<int>> writers(graph.buffers.size());
  std::vector<std::vector<int>> checks(graph.buffers.size());
  std::vector<int> weight_readers;
  for (int place = 0; place < std::ssize(graph.nodes); ++place) {
    const Node& node = graph.nodes[place];
    const auto follow = [&](const std::vector<int>& earlier) {
      for (const int other : earlier) successors[other].push_back(place);
    };
    for (const View& input : node.inputs) {
      if (input.is_literal()) continue;
      follow(writers[input.buffer]);
      if (node.kind == Node::Kind::kCheck) checks[input.buffer].push_back(place);
      if (node.kind == Node::Kind::kGather || node.kind == Node::Kind::kScatter)
        follow(checks[input.buffer]);
      if (graph.buffers[input.buffer].region == kWeights) weight_readers.push_back(place);
    }
    for (const View& output : node.outputs) {
      if (node.overwrites) follow(writers[output.buffer]);
      writers[output.buffer].push_back(place);
    }
  }
  put_sinks_after_readers(graph, weight_readers, successors);
  return successors;
}

/// As they were written down, except that what makes little of much, or only moves it, runs as soon
/// as it can. Its input is then still in the cache, and is soon free.
std::vector<int> running_order(const Graph& graph,
                               const std::vector<std::vector<int>>& successors) {
  const auto is_urgent = [&](const Node& node) {
    const bool writes_a_part = node.is_map(MapOp::kCopy) && !graph.is_whole(node.outputs[0]);
    return node.sink || (node.is_loop() && (node.kind != Node::Kind::kMap || writes_a_part) &&
                         graph.writer_of(node.inputs[0]) != nullptr);
  };
  std::vector<int> waits_for(successors.size());
  for (const int later : successors | std::views::join) ++waits_for[later];
  using Entry = std::pair<bool, int>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  const auto offer = [&](int place) {
    if (waits_for[place] == 0) ready.emplace(!is_urgent(graph.nodes[place]), place);
  };
  for (int place = 0; place < std::ssize(successors); ++place) offer(place);
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top().second);
    ready.pop();
    for (const int later : successors[order.back()]) {
      --waits_for[later];
      offer(later);
    }
  }
  if (order.size() != successors.size())
    throw std::invalid_argument("its gradients read each other's weights");
  return order;
}

/// The axes that split the numbers wherever either of two loops does, if there are such.
std::optional<Extents> common_sizes(const Extents& one, const Extents& other) {
  std::set<Index> splits;
  for (const Extents* sizes : {&one, &other}) {
    Index inner = 1;
    for (const Index size : std::views::reverse(*sizes)) splits.insert(inner *= size);
  }
  Extents common;
  Index inner = 1;
  for (const Index split : splits) {
    if (split % inner != 0) return std::nullopt;
    common.insert(common.begin(), split / std::exchange(inner, split));
  }
  return common;
}

/// It goes from the last node to the first, so that a value is made where it is first needed. The
/// other way would do a backward pass's work in the forward one, and keep its results.
class Fusion {
 public:
  Fusion(const Graph& graph, const std::vector<std::vector<int>>& successors)
      : graph_(&graph), successors_(&successors), group_of_(successors.size()) {}

  void place(int index) {
    const Node& node = graph_->nodes[index];
    Index first_needed = -1;
    for (const int later : (*successors_)[index])
      first_needed = std::max(first_needed, group_of_[later]);
    Index chosen = -1;
    if (node.is_loop()) {
      if (first_needed >= 0 && passes_tiles(index, first_needed) && try_join(node, first_needed))
        chosen = first_needed;
      constexpr Index kNeighbours = 6;
      const Index end = std::max(first_needed, std::ssize(groups_) - 1 - kNeighbours);
      for (Index group = std::ssize(groups_) - 1; chosen < 0 && group > end; --group) {
        if (gains_beside(node, groups_[group]) && try_join(node, group)) chosen = group;
      }
    }
    if (chosen < 0) groups_.push_back({{&node}, node.is_loop() ? node.inputs[0].sizes : Extents()});
    group_of_[index] = chosen < 0 ? std::ssize(groups_) - 1 : chosen;
  }

  std::vector<Group> finish() {
    std::ranges::reverse(groups_);
    for (Group& group : groups_) std::ranges::reverse(group.nodes);
    return std::move(groups_);
  }

 private:
  /// Whether all that the group needs of this node is each tile as it is made.
  bool passes_tiles(int index, Index group) const {
    const Node& node = graph_->nodes[index];
    const View& made = node.outputs[0];
    if (node.kind != Node::Kind::kMap || graph_->writer_of(made) != &node) return false;
    const auto is_in_step = [&](const View& input) {
      return input.buffer != made.buffer || graph_->is_whole(input);
    };
    return std::ranges::all_of((*successors_)[index], [&](int later) {
      return group_of_[later] != group ||
             std::ranges::all_of(graph_->nodes[later].inputs, is_in_step);
    });
  }

  /// It then saves a pass through memory, or setting up a small loop.
  static bool gains_beside(const Node& node, const Group& group) {
    constexpr Index kSmall = 1024;
    const auto is_shared = [&](const View& input) {
      return !input.is_literal() && input.distinct_count() == input.count() &&
             std::ranges::any_of(group.nodes, [&](const Node* other) {
               return std::ranges::count(other->inputs, input.buffer, &View::buffer) > 0;
             });
    };
    return node.inputs[0].count() <= kSmall || std::ranges::any_of(node.inputs, is_shared);
  }

  bool try_join(const Node& node, Index place) {
    // Each input may take an access and a temporary, and so may the output.
    constexpr std::size_t kMostNodes = Loop::kMostSlots / 6;
    Group& group = groups_[place];
    const Node& other = *group.nodes.front();
    if (!other.is_loop() || group.nodes.size() == kMostNodes ||
        other.inputs[0].count() != node.inputs[0].count())
      return false;
    const std::optional<Extents> sizes = common_sizes(group.sizes, node.inputs[0].sizes);
    if (!sizes) return false;
    group.sizes = *sizes;
    group.nodes.push_back(&node);
    return true;
  }

  const Graph* graph_;
  const std::vector<std::vector<int>>* successors_;
  std::vector<Group> groups_;  ///< From the last to the first.
  std::vector<Index> group_of_;
};

}  // namespace

std::vector<Group> fuse(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.is_loop()) put_in_memory_order(node);
  }
  const std::vector<std::vector<int>> successors = find_successors(graph);
  Fusion fusion(graph, successors);
  for (const int index : running_order(graph, successors) | std::views::reverse)
    fusion.place(index);
  return fusion.finish();
}

}  // namespace starling::compiler
