#include "models/program/named_inputs.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <stdexcept>

#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr int kInt64Type = 5;

const NamedInput& column_for(const std::string& input, const Dataset& data) {
  std::vector<std::string> names;
  for (const NamedInput& column : data.columns) {
    // PyTorch writes the names of inputs in lower case.
    if (lower_case(column.name) == lower_case(input)) return column;
    names.push_back(column.name);
  }
  throw std::invalid_argument(
      text("it takes {}, but data.features has {}", quote(input), joined(names)));
}

void require_fit(const GraphInput& input, const NamedInput& column) {
  const auto fits = [](std::int64_t wanted, std::int64_t given) {
    return wanted < 0 || wanted == given;
  };
  if (!std::ranges::equal(input.shape, column.shape, fits))
    throw std::invalid_argument(
        text("it takes {} in another shape than the data has", quote(column.name)));
  if (input.is_integer() && !column.is_whole)
    throw std::invalid_argument(
        text("it takes integers for {}, but the data has fractions", quote(column.name)));
}

GraphNode* head_of(Program& program) {
  static const std::set<std::string> copies{"aten::alias", "aten::contiguous", "aten::to",
                                            "aten::clone"};
  int value = program.outputs.front();
  for (GraphNode& node : std::views::reverse(program.nodes)) {
    if (std::ranges::count(node.values_read(), value) > 0 && !copies.contains(node.op))
      return nullptr;
    if (node.values_made() != std::vector{value}) continue;
    if (!copies.contains(node.op)) {
      const int input = node.argument("input").id();
      const bool has_places = program.sequence_shapes.contains(input)
                                  ? program.sequence_shapes.at(input).size() == 2
                                  : program.example_shapes[input].value_or(Sizes()).size() == 2;
      return node.op == "aten::linear" && has_places ? &node : nullptr;
    }
    value = node.argument("self").id();
  }
  return nullptr;
}

}  // namespace

void join_named_inputs(ExportedProgram& exported, const Dataset& data) {
  Program& program = exported.program;
  const std::size_t named = exported.inputs.size() - (data.task == TaskKind::kCustom ? 1 : 0);
  const bool are_sequences = data.shape.channels == 1 && data.columns.front().shape.size() == 1;
  const bool are_whole = std::ranges::all_of(data.columns, &NamedInput::is_whole);
  bool is_trimmed = !data.train.lengths.empty() && data.task != TaskKind::kCustom;
  const int row = program.add_value();
  std::vector<GraphNode> nodes;
  const auto add = [&](GraphNode node, int input, int result) {
    node.arguments["self"] = Operand::value(input);
    node.results = {Operand::value(result)};
    nodes.push_back(std::move(node));
    return result;
  };
  for (std::size_t place = 0; place < named; ++place) {
    const GraphInput& input = exported.inputs[place];
    const NamedInput& column = column_for(exported.input_names[place], data);
    require_fit(input, column);
    is_trimmed = is_trimmed && input.is_trimmed();
    int value = 0;
    if (are_sequences) {
      value = add({.op = "aten::select",
                   .overload = "int",
                   .arguments = {{"dim", Operand::whole(1)},
                                 {"index", Operand::whole(column.offset / column.count)}}},
                  row, program.add_value());
    } else {
      Sizes sizes = column.shape;
      sizes.insert(sizes.begin(), -1);
      value = add({.op = "aten::narrow",
                   .arguments = {{"dim", Operand::whole(1)},
                                 {"start", Operand::whole(column.offset)},
                                 {"length", Operand::whole(column.count)}}},
                  row, program.add_value());
      value = add({.op = "aten::reshape", .arguments = {{"shape", Operand::wholes(sizes)}}}, value,
                  program.add_value());
    }
    add({.op = "aten::_to_copy",
         .arguments = {{"dtype", {Operand::Kind::kScalarType, input.scalar_type}},
                       {"memory_format", {Operand::Kind::kMemoryFormat, 1}}}},
        value, program.inputs[place]);
  }
  program.nodes.insert(program.nodes.begin(), nodes.begin(), nodes.end());
  GraphInput joined{are_sequences ? Sizes{data.shape.height,
                                          (is_trimmed ? -1 : 1) * std::int64_t{data.shape.width}}
                                  : Sizes{data.shape.numbers()}};
  if (are_whole) joined.scalar_type = kInt64Type;
  const auto replace_named = [&](auto& all, const auto& one) {
    all.erase(all.begin() + 1, all.begin() + static_cast<std::ptrdiff_t>(named));
    all.front() = one;
  };
  replace_named(program.inputs, row);
  replace_named(exported.inputs, joined);
}

void mark_head(ModelGraph& graph) {
  GraphNode* in_training = head_of(graph.training);
  GraphNode* in_evaluation = head_of(graph.evaluation);
  if (in_training == nullptr || in_evaluation == nullptr || graph.mixes_examples) return;
  graph.has_head = in_training->is_head = in_evaluation->is_head = true;
}

}  // namespace starling
