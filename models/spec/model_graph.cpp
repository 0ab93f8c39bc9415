#include "models/spec/model_graph.h"

#include <algorithm>
#include <numeric>

#include "sim/io/strings.h"

namespace starling {

Operand Operand::wholes(const Sizes& numbers) {
  Operand list{Kind::kList};
  for (const std::int64_t number : numbers) list.items.push_back(whole(number));
  return list;
}

void Operand::collect_values(std::vector<int>& found) const {
  if (is_value()) found.push_back(id());
  for (const Operand& item : items) item.collect_values(found);
}

const Operand& GraphNode::argument(std::string_view name) const {
  static const Operand none;
  const auto found = arguments.find(name);
  return found == arguments.end() ? none : found->second;
}

std::vector<int> GraphNode::values_read() const {
  std::vector<int> found;
  for (const auto& [name, operand] : arguments) operand.collect_values(found);
  return found;
}

std::vector<int> GraphNode::values_made() const {
  std::vector<int> found;
  for (const Operand& operand : results) operand.collect_values(found);
  return found;
}

Operand* GraphNode::training_flag() {
  // Without running statistics, a batch norm uses the batch's in both modes.
  if (op == "aten::batch_norm")
    return argument("running_mean").is_value() ? &arguments.at("training") : nullptr;
  const auto found = arguments.find("train");
  return found == arguments.end() ? nullptr : &found->second;
}

std::string Program::why_eager() const {
  const auto eager = std::ranges::find(nodes, "starling::eager", &GraphNode::op);
  return eager == nodes.end() ? "" : eager->argument("why").text;
}

std::string GraphNode::description() const {
  return module.empty() ? op : text("{} in {}", op, quote(module));
}

int Program::add_value(std::optional<Sizes> example_shape) {
  example_shapes.push_back(std::move(example_shape));
  return static_cast<int>(example_shapes.size()) - 1;
}

Program in_evaluation_mode(Program program) {
  for (GraphNode& node : program.nodes) {
    if (Operand* flag = node.training_flag()) *flag = Operand::flag(false);
    node.arguments.erase("dropout_p");
  }
  return program;
}

std::vector<bool> values_with_gradients(const Program& program,
                                        const std::function<bool(const std::string&)>& is_trained) {
  std::vector<bool> needs(program.example_shapes.size());
  for (const auto& [value, name] : program.tensors) needs[value] = is_trained(name);
  for (const GraphNode& node : program.nodes) {
    const bool passes_on =
        node.records_gradient && node.op != "aten::detach" && node.op != "aten::sym_size" &&
        std::ranges::any_of(node.values_read(), [&](int value) { return needs[value]; });
    for (const int value : node.values_made()) needs[value] = passes_on;
  }
  return needs;
}

std::int64_t gradient_flops(const GraphNode& node, const std::vector<bool>& needs_gradient) {
  // Each factor of a product that needs a gradient costs as much again as the product.
  std::vector<int> factors;
  for (const auto& [name, operand] : node.arguments) {
    if (name != "bias") operand.collect_values(factors);
  }
  const std::int64_t needed =
      std::ranges::count_if(factors, [&](int value) { return needs_gradient[value]; });
  if (node.flops_of_both_passes && node.records_gradient && needed > 0)
    return *node.flops_of_both_passes;
  return node.flops * (1 + (node.records_gradient ? std::min<std::int64_t>(needed, 2) : 0));
}

std::int64_t count_of(const Sizes& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::string shape_text(const Sizes& shape) {
  std::vector<std::string> sizes;
  for (const std::int64_t size : shape) sizes.push_back(std::to_string(size));
  return "[" + joined(sizes) + "]";
}

}  // namespace starling
