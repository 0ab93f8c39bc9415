#include "models/backend/cpu/compiler/plan.h"

#include <algorithm>

#include "models/backend/cpu/compiler/simplification.h"

namespace starling::compiler {
namespace {

bool reads_buffer(const Node& node, const View& view) {
  return std::ranges::count(node.inputs, view.buffer, &View::buffer) > 0;
}

bool only_pixel_layers_read(const Graph& graph, const View& images) {
  return std::ranges::count(graph.results, images.buffer, &View::buffer) == 0 &&
         std::ranges::all_of(graph.nodes, [&](const Node& node) {
           return !reads_buffer(node, images) ||
                  (suits_pixel_layer(node, images.buffer) &&
                   node.inputs[node.sink ? 1 : 0].sizes == images.sizes);
         });
}

}  // namespace

template <class T>
Plan<T>::Plan(Graph& graph, const std::optional<View>& images, const CpuKernels<T>& kernels) {
  simplify(graph);
  fuse_sinks(graph);
  reads_pixels_ = images && only_pixel_layers_read(graph, *images);
  const std::vector<Group> groups = fuse(graph);
  const std::vector<int> readers = graph.count_readers();
  std::vector<std::optional<PlannedLoop>> loops(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].nodes.front()->is_loop())
      loops[i] = plan_loop(graph, groups[i], readers, sizeof(T));
  }
  const MemoryPlan memory(graph, groups, loops, sizeof(T));
  StepContext<T> context{&memory, &kernels};
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const Node& node = *groups[i].nodes.front();
    std::unique_ptr<const Step<T>> step;
    if (loops[i]) {
      step = make_loop_step(std::move(*loops[i]), context);
    } else if (reads_pixels_ && reads_buffer(node, *images)) {
      step = make_pixel_step(node, context);
    } else {
      step = node.kind == Node::Kind::kProduct ? make_product_step(node, context)
                                               : make_step(node, context);
    }
    scratch_ = std::max(scratch_, step->scratch());
    steps_.emplace_back(std::move(step), node.repeats);
  }
  for (const View& result : graph.results) results_.push_back(memory.of(result));
  bytes_ = memory.bytes();
}

template <class T>
void Plan<T>::run(Frame<T>& frame) const {
  frame.scratch = frame.at({kArena, bytes_});
  for (const auto& [step, repeats] : steps_) {
    for (Index repeat = 0; repeat < repeats; ++repeat) step->run(frame, repeat);
  }
}

template class Plan<float>;
template class Plan<double>;

}  // namespace starling::compiler
