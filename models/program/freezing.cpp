#include "models/program/export_fitting.h"

#include <fnmatch.h>
#include <span>

#include "models/codecs/codec.h"
#include "models/program/model_flops.h"
#include "models/spec/module_state.h"
#include "sim/io/strings.h"

namespace starling {

std::set<std::string> names_to_freeze(const Settings& model,
                                      const std::vector<std::string>& names) {
  constexpr std::size_t kMostListed = 30;
  std::set<std::string> found;
  if (!model.has("freeze")) return found;
  const Node& given = model.node("freeze");
  for (const Node& pattern : given.is_list() ? given.items : std::vector{given}) {
    if (!pattern.is_scalar())
      model.fail("freeze", "must be a list of patterns of names, such as [encoder.*]");
    bool matches_any = false;
    for (const std::string& name : names) {
      if (fnmatch(pattern.text.c_str(), name.c_str(), 0) != 0) continue;
      found.insert(name);
      matches_any = true;
    }
    if (matches_any) continue;
    std::vector<std::string> listed = names;
    if (listed.size() > kMostListed) listed.resize(kMostListed), listed.emplace_back("...");
    throw InputError(pattern.where,
                     text("{}: no tensor of the model matches {}; it has {}", model.path("freeze"),
                          quote(pattern.text), joined(listed)));
  }
  return found;
}

void freeze_batch_norms(Program& training, std::set<std::string>& frozen) {
  for (GraphNode& node : training.nodes) {
    if (node.op != "aten::batch_norm" || node.training_flag() == nullptr) continue;
    const auto mean = training.tensors.find(node.argument("running_mean").id());
    const auto variance = training.tensors.find(node.argument("running_var").id());
    if (mean == training.tensors.end() || variance == training.tensors.end()) continue;
    if (!frozen.contains(mean->second) && !frozen.contains(variance->second)) continue;
    frozen.insert({mean->second, variance->second});
    *node.training_flag() = Operand::flag(false);
  }
}

Layout frozen_layout(const Layout& whole, const Settings& model, const std::vector<double>& start,
                     int number_bits) {
  std::vector<std::string> names;
  for (const Block& block : whole.blocks) names.push_back(block.name);
  std::set<std::string> frozen = names_to_freeze(model, names);
  ModelGraph graph = *whole.graph;
  freeze_batch_norms(graph.training, frozen);

  Layout layout{.input = whole.input,
                .hidden_units = whole.hidden_units,
                .activations = whole.activations,
                .counters = whole.counters};
  ModuleState state;
  std::vector<double> carried;
  for (const Block& block : whole.blocks) {
    const auto numbers = std::span(start).subspan(block.offset, block.count());
    if (frozen.contains(block.name)) {
      state.kept[block.name] = {
          text("F{}", number_bits), block.shape,
          TensorBytes(encode_payload(numbers, Encoding::floating(number_bits)))};
      continue;
    }
    layout.blocks.emplace_back(block).offset = layout.count;
    layout.count += block.count();
    if (block.offset < whole.trainable) layout.trainable = layout.count;
    carried.insert(carried.end(), numbers.begin(), numbers.end());
  }
  if (layout.trainable == 0) model.fail("freeze", "leaves no parameter to train");
  layout.module_state = std::make_shared<const ModuleState>(std::move(state));
  layout.start = std::make_shared<const std::vector<double>>(std::move(carried));
  layout.graph = std::make_shared<const ModelGraph>(std::move(graph));
  count_flops(layout);
  return layout;
}

}  // namespace starling
