#include "models/spec/hidden_values.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include "models/spec/function.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

[[noreturn]] void refuse_place(const Program& program, const std::string& name) {
  constexpr std::size_t kMostListed = 30;
  std::vector<std::string> known;
  for (const GraphNode& node : program.nodes) {
    if (!node.module.empty() && std::ranges::count(known, node.module) == 0)
      known.push_back(node.module);
  }
  if (known.size() > kMostListed) known.resize(kMostListed), known.emplace_back("...");
  throw std::invalid_argument(
      text("the model has no layer {}; it has {}", quote(name), joined(known)));
}

bool has_examples(const Program& program, int value) {
  return program.example_shapes[value] || program.sequence_shapes.contains(value);
}

int examples_read_by(const Program& program, const GraphNode& node) {
  const std::vector<int> read = node.values_read();
  const auto found =
      std::ranges::find_if(read, [&](int value) { return has_examples(program, value); });
  if (found != read.end()) return *found;
  throw std::invalid_argument(
      text("the first axis of what {} gets does not run over the examples", node.description()));
}

int features_of(const Program& program) {
  for (const GraphNode& node : std::views::reverse(program.nodes)) {
    const auto is_a_tensor = [&](int value) { return program.tensors.contains(value); };
    if (node.flops > 0 && std::ranges::any_of(node.values_read(), is_a_tensor))
      return examples_read_by(program, node);
  }
  throw std::invalid_argument("the model has no dense layer or convolution that gets features");
}

ParameterSet blocks_named(const Layout& layout, const std::set<std::string>& names) {
  ParameterSet named;
  for (int block = 0; block < std::ssize(layout.blocks); ++block) {
    if (names.contains(layout.blocks[block].name)) named.blocks.push_back(block);
  }
  return named;
}

void require_graph(const Program& program) {
  if (const std::string why = program.why_eager(); !why.empty())
    throw std::invalid_argument(
        "the model's hidden values cannot be reached, since it runs in Python: " + why);
}

}  // namespace

int value_at(const Program& program, const std::string& place) {
  if (place.empty()) return program.outputs.front();
  require_graph(program);
  if (place == kFeatures) return features_of(program);
  constexpr std::string_view kBefore = "before ";
  const bool is_input = place.starts_with(kBefore);
  // A part may itself be called features, and is then named with a dot at its end.
  std::string name = place.substr(is_input ? kBefore.size() : 0);
  if (name.ends_with('.')) name.pop_back();
  const auto is_within = [&](const GraphNode& node) {
    return node.module == name || node.module.starts_with(name + ".");
  };
  std::vector<const GraphNode*> nodes;
  bool has_left = false;
  for (const GraphNode& node : program.nodes) {
    if (node.op == "aten::sym_size" || node.op.starts_with("size::")) continue;
    if (is_within(node) && has_left)
      throw std::invalid_argument(text("the model calls {} more than once", quote(name)));
    if (is_within(node)) nodes.push_back(&node);
    has_left = !nodes.empty() && !is_within(node);
  }
  if (nodes.empty()) refuse_place(program, name);
  if (is_input) return examples_read_by(program, *nodes.front());
  for (const GraphNode* node : std::views::reverse(nodes)) {
    for (const int value : node->values_made()) {
      if (has_examples(program, value)) return value;
    }
  }
  throw std::invalid_argument(
      text("the first axis of what {} gives does not run over the examples", quote(name)));
}

Sizes shape_at(const Layout& layout, const std::string& place) {
  const Program& program = layout.graph->training;
  const int value = value_at(program, place);
  const auto sequence = program.sequence_shapes.find(value);
  if (sequence == program.sequence_shapes.end() && !program.example_shapes[value]) return {};
  Sizes shape =
      sequence != program.sequence_shapes.end() ? sequence->second : *program.example_shapes[value];
  shape.insert(shape.begin(), kEachExample);
  return shape;
}

ParameterSet tensors_before(const Layout& layout, const std::string& place) {
  const Program& program = layout.graph->training;
  const int cut = value_at(program, place);
  const auto refuse = [&](const std::string& cause) {
    throw std::invalid_argument(text("the model cannot be cut at {}: {}", quote(place), cause));
  };
  std::set<int> from_examples(program.inputs.begin(), program.inputs.end());
  std::set<std::string> early;
  bool is_past = from_examples.contains(cut);
  for (const GraphNode& node : program.nodes) {
    if (node.op == "aten::sym_size" && node.argument("dim").integer == 0) continue;
    bool reads_examples = false;
    for (const int value : node.values_read()) {
      reads_examples = reads_examples || (value != cut && from_examples.contains(value));
      const auto tensor = program.tensors.find(value);
      if (tensor == program.tensors.end()) continue;
      if (!is_past) early.insert(tensor->second);
      if (is_past && early.contains(tensor->second) &&
          std::ranges::count(layout.blocks, tensor->second, &Block::name) > 0)
        refuse(text("both halves use {}", quote(tensor->second)));
    }
    if (is_past && reads_examples)
      refuse(node.description() + " also needs something from before that place");
    for (const int value : node.values_made()) {
      if (reads_examples) from_examples.insert(value);
      is_past = is_past || value == cut;
    }
  }
  ParameterSet before = blocks_named(layout, early);
  const std::int64_t after = before.trained_outside(layout);
  if (after == 0 || after == layout.trainable) refuse("one half would have nothing to train");
  return before;
}

std::string first_cut(const Layout& layout) {
  require_graph(layout.graph->training);
  for (const GraphNode& node : layout.graph->training.nodes) {
    if (node.flops == 0) continue;
    try {
      tensors_before(layout, "before " + node.module);
      return "before " + node.module;
    } catch (const std::invalid_argument&) {
      continue;
    }
  }
  throw std::invalid_argument("the model cannot be cut into two halves that both train");
}

}  // namespace starling
