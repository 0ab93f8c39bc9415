#include "models/spec/layout.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "models/spec/architecture.h"
#include "models/spec/model_graph.h"

namespace starling {

const Layout& plain_layout(int count) {
  static std::mutex mutex;
  static std::map<int, Layout> by_count;
  const std::scoped_lock lock(mutex);
  Layout& layout = by_count[count];
  if (layout.blocks.empty())
    layout = {.blocks = {{.shape = {count}, .inner = count}}, .count = count, .trainable = count};
  return layout;
}

bool Layout::has(Layer::Kind kind) const {
  if (!layers.empty() || !graph) return std::ranges::count(layers, kind, &Layer::kind) > 0;
  using enum Layer::Kind;
  static const std::map<std::string, Layer::Kind> kinds{{"aten::linear", kDense},
                                                        {"aten::conv2d", kConvolution},
                                                        {"aten::relu", kRelu},
                                                        {"aten::tanh", kTanh},
                                                        {"aten::max_pool2d", kMaxPool},
                                                        {"aten::dropout", kDropout},
                                                        {"aten::batch_norm", kBatchNorm},
                                                        {"aten::group_norm", kGroupNorm},
                                                        {"aten::lstm", kLstm},
                                                        {"aten::embedding", kEmbedding}};
  return std::ranges::any_of(graph->training.nodes, [&](const GraphNode& node) {
    return kinds.contains(node.op) && kinds.at(node.op) == kind;
  });
}

}  // namespace starling
