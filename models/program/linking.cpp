#include "models/program/linking.h"

#include <algorithm>
#include <list>
#include <stdexcept>

#include "models/spec/hidden_values.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Each program that is copied has this many streams of random numbers to itself.
constexpr int kStreamsOfAProgram = 1 << 16;

/// One program on its way into the linked one.
struct ProgramCopy {
  const Program* program = nullptr;
  std::string prefix;
  int first_stream = 0;
  std::map<int, int> values;  ///< What those of its values that are known so far have become.
  bool records_gradient = true;
  std::int64_t rows = kEachExample;  ///< As in starling::forward.

  // These are for a model.
  int given = 0;  ///< What it was called on, and at which of its values.
  int start = 0;
  std::size_t next_node = 0;
  std::set<int> asked_for;
};

class Linker {
 public:
  Linker(SharedFunction function, const Architecture& architecture, TaskKind task,
         const TaskLoss& loss, bool is_training)
      : linked_{.function = std::move(function)},
        architecture_(&architecture),
        task_(task),
        loss_(&loss),
        is_training_(is_training) {}

  LinkedFunction link() && {
    const Function& function = *linked_.function;
    for (int model = 1; model < std::ssize(function.models); ++model)
      linked_.others.push_back(
          {prefix_of(model), &layout(model), layout(model).module_state.get()});
    ProgramCopy own = begin(function, "f:");
    for (std::size_t place = 0; place < function.inputs.size(); ++place) {
      const int input = function.program.inputs[place];
      out().inputs.push_back(own.values[input] =
                                 out().add_value(function.program.example_shapes[input]));
      if (function.inputs[place].kind == Function::Input::Kind::kTargets)
        targets_ = own.values[input];
    }
    if (!loss_->class_weights.empty()) class_weights_ = add_input();
    if (loss_->masks_logits) logit_mask_ = add_input();
    for (const GraphNode& node : function.program.nodes) {
      if (!node.op.starts_with("starling::") || node.op == "starling::eager") {
        copy(node, own);
      } else {
        own.values[node.results.at(0).id()] = expand(node, own);
      }
    }
    for (const int output : function.program.outputs) out().outputs.push_back(find(output, own));
    count_flops();
    linked_.takes_any_length = takes_any_length();
    return std::move(linked_);
  }

 private:
  Program& out() { return linked_.program; }
  const Layout& layout(std::int64_t model) const {
    return architecture_->at(linked_.function->models.at(model));
  }
  static std::string prefix_of(std::int64_t model) { return model == 0 ? "" : text("{}:", model); }

  Operand add_input() { return Operand::value(out().inputs.emplace_back(out().add_value())); }

  void note_obstacle(const std::string& why) {
    if (linked_.why_alone.empty()) linked_.why_alone = why;
  }

  ProgramCopy begin(const Function& function, const std::string& prefix) {
    if (std::ranges::count(linked_.others, prefix, &TensorSource::prefix) == 0)
      linked_.others.push_back({prefix, nullptr, &function.state});
    note_obstacle(function.why_alone);
    add_flops(function.own_flops);
    return begin(function.program, prefix, ++programs_);
  }

  ProgramCopy begin(const Program& program, const std::string& prefix, int number) {
    if (out().writes_in_place.empty()) out().writes_in_place = program.writes_in_place;
    note_obstacle(program.writes_in_place.empty() ? program.why_eager()
                                                  : "it writes into a tensor that is read again");
    return {&program, prefix, number * kStreamsOfAProgram};
  }

  int tensor_named(const std::string& name) {
    const auto [known, is_new] = tensors_.try_emplace(name);
    if (is_new) out().tensors[known->second = out().add_value()] = name;
    return known->second;
  }

  int find(int value, const ProgramCopy& from) {
    const auto tensor = from.program->tensors.find(value);
    if (tensor == from.program->tensors.end()) return from.values.at(value);
    const int own = tensor_named(from.prefix + tensor->second);
    if (from.program->overwritten_tensors.contains(value)) out().overwritten_tensors.insert(own);
    return own;
  }

  template <class Change>
  static void renumber(Operand& operand, const Change& change) {
    if (operand.is_value()) operand.integer = change(operand.id());
    for (Operand& item : operand.items) renumber(item, change);
  }

  void copy(GraphNode node, ProgramCopy& from) {
    for (auto& [name, operand] : node.arguments)
      renumber(operand, [&](int value) { return find(value, from); });
    for (Operand& result : node.results) {
      renumber(result, [&](int value) {
        return from.values[value] = out().add_value(from.program->example_shapes[value]);
      });
    }
    if (node.stream != 0) node.stream += from.first_stream;
    node.records_gradient = node.records_gradient && from.records_gradient;
    rows_.resize(out().nodes.size(), kEachExample);
    rows_.push_back(from.rows);
    out().nodes.push_back(std::move(node));
  }

  int add(GraphNode node, std::optional<Sizes> example_shape = {}) {
    node.results = {Operand::value(out().add_value(std::move(example_shape)))};
    return out().nodes.emplace_back(std::move(node)).results.front().id();
  }

  int expand(const GraphNode& node, const ProgramCopy& caller) {
    const auto given = [&](const char* name) { return find(node.argument(name).id(), caller); };
    if (node.op == "starling::loss") return loss_of(given("output"), given("target"));
    if (node.op == "starling::forward") return forward(node, given("x"));
    return tensor_named(prefix_of(node.argument("model").integer) + node.argument("name").text);
  }

  int loss_of(int output, int target) {
    if (task_ == TaskKind::kCustom) return output;
    if (logit_mask_.is_value()) {
      output = add({.op = "aten::mul",
                    .overload = "Tensor",
                    .arguments = {{"self", Operand::value(output)}, {"other", logit_mask_}}});
    }
    if (loss_->function == 0) {
      return add({.op = "starling::task_loss",
                  .arguments = {{"0", Operand::value(output)},
                                {"1", Operand::value(target)},
                                {"2", class_weights_},
                                {"3", Operand::real(loss_->label_smoothing)},
                                {"4", Operand::whole(static_cast<int>(task_))}}});
    }
    // The user's loss is written for what their module returns.
    if (const std::string& ending = layout(0).graph->training.ending; !ending.empty()) {
      GraphNode last{.op = "aten::" + ending, .arguments = {{"self", Operand::value(output)}}};
      if (ending != "sigmoid") {
        last.overload = "int";
        last.arguments["dim"] = Operand::whole(-1);
      }
      output = add(std::move(last));
    }
    linked_.task_loss = published_function(loss_->function);
    ProgramCopy own = begin(*linked_.task_loss, "l:");
    own.values = {{own.program->inputs.at(0), output}, {own.program->inputs.at(1), target}};
    for (const GraphNode& node : own.program->nodes) copy(node, own);
    return find(own.program->outputs.at(0), own);
  }

  int forward(const GraphNode& call, int x) {
    const std::int64_t model = call.argument("model").integer;
    const ModelGraph& graph = *layout(model).graph;
    const Program& program = model == 0 && is_training_ ? graph.training : graph.evaluation;
    const std::string& from = call.argument("start").text;
    const std::string& to = call.argument("end").text;
    if (!from.empty()) tensors_before(layout(model), from);
    const int start = from.empty() ? program.inputs.front() : value_at(program, from);
    const int end = value_at(program, to);
    auto pass = std::ranges::find_if(passes_, [&](const ProgramCopy& earlier) {
      return earlier.program == &program && earlier.prefix == prefix_of(model) &&
             earlier.given == x && earlier.start == start && !earlier.asked_for.contains(end) &&
             earlier.records_gradient == call.records_gradient;
    });
    if (pass == passes_.end()) pass = passes_.insert(pass, begin_pass(call, program, x, start));
    pass->asked_for.insert(end);
    while (!pass->values.contains(end)) {
      if (pass->next_node == program.nodes.size())
        throw std::invalid_argument(text("the model has {} before {}", quote(to), quote(from)));
      copy_if_reached(program.nodes[pass->next_node++], *pass);
    }
    // A module may change its buffers once it has its output.
    while (to.empty() && pass->next_node < program.nodes.size())
      copy_if_reached(program.nodes[pass->next_node++], *pass);
    if (!to.empty() || task_ != TaskKind::kCustom) return pass->values.at(end);
    return add({.op = "aten::mean", .arguments = {{"self", Operand::value(pass->values.at(end))}}});
  }

  ProgramCopy begin_pass(const GraphNode& call, const Program& program, int x, int start) {
    const std::int64_t model = call.argument("model").integer;
    const ModelGraph& graph = *layout(model).graph;
    // The first pass of the trained model draws what it would without any function.
    const bool is_first = model == 0 && !std::exchange(has_run_first_model_, true);
    ProgramCopy pass = begin(program, prefix_of(model), is_first ? 0 : ++programs_);
    if (!graph.sizes_by_data.empty()) note_obstacle("the size of a result depends on the data");
    if (graph.inputs.front().is_trimmed()) note_obstacle("its examples differ in length");
    pass.records_gradient = call.records_gradient;
    pass.rows = call.argument("rows").integer;
    pass.given = pass.values[start] = x;
    pass.start = start;
    if (start == program.inputs.front() &&
        graph.inputs.front().is_integer() != layout(0).graph->inputs.front().is_integer())
      throw std::invalid_argument("one of its models takes integers, and another does not");
    if (const std::optional<Sizes>& shape = program.example_shapes[start]) {
      Sizes sizes = *shape;
      sizes.insert(sizes.begin(), -1);
      pass.values[start] =
          add({.op = "aten::reshape",
               .arguments = {{"self", Operand::value(x)}, {"shape", Operand::wholes(sizes)}}},
              shape);
    }
    if (program.inputs.size() > 1) pass.values[program.inputs[1]] = targets_;
    return pass;
  }

  /// A pass that starts within the model skips the nodes before, whose inputs it lacks.
  void copy_if_reached(GraphNode node, ProgramCopy& pass) {
    const auto is_known = [&](int value) {
      return pass.values.contains(value) || pass.program->tensors.contains(value);
    };
    if (node.op == "aten::sym_size" && node.argument("dim").integer == 0 &&
        !is_known(node.argument("self").id()))
      node.arguments["self"] = Operand::value(pass.start);
    if (std::ranges::all_of(node.values_read(), is_known)) copy(std::move(node), pass);
  }

  bool takes_any_length() const {
    const Function& function = *linked_.function;
    const bool has_tokens = task_ == TaskKind::kNextToken;
    const auto is_trimmed = [&](int size) {
      return architecture_->at(size).graph->inputs.front().is_trimmed();
    };
    if (function.models.empty() || !std::ranges::all_of(function.models, is_trimmed) ||
        (has_tokens && loss_->function != 0))
      return false;
    std::set<int> sequences{function.program.inputs.at(0)};
    if (has_tokens) sequences.insert(function.program.inputs.at(1));
    const auto is_sequence = [&](int value) { return sequences.contains(value); };
    for (const GraphNode& node : function.program.nodes) {
      if (node.op == "starling::forward") {
        if (!is_sequence(node.argument("x").id())) return false;
        if (shape_at(layout(node.argument("model").integer), node.argument("end").text).size() != 2)
          sequences.insert(node.results.at(0).id());
      } else if (node.op == "starling::loss") {
        if (is_sequence(node.argument("output").id()) != is_sequence(node.argument("target").id()))
          return false;
      } else if ((node.op != "aten::sym_size" || node.argument("dim").integer != 0) &&
                 std::ranges::any_of(node.values_read(), is_sequence)) {
        return false;
      }
    }
    return std::ranges::none_of(function.program.outputs, is_sequence);
  }

  void add_flops(const PassFlops& more) {
    for (const auto member : {&PassFlops::forward, &PassFlops::gradient}) {
      (linked_.flops.*member).add((more.*member).fixed, 0);
      (linked_.flops.*member).add((more.*member).each, 1);
      (linked_.flops.*member).add((more.*member).each_pair, 2);
    }
  }

  void count_flops() {
    const Function& function = *linked_.function;
    if (function.models.empty()) return;
    std::set<std::string> trained;
    for (const Block& block : layout(0).blocks) {
      if (block.offset < layout(0).trainable) trained.insert(block.name);
    }
    // An input that wants its gradient counts as a trained tensor.
    Program marked = out();
    for (std::size_t place = 0; place < function.inputs.size(); ++place) {
      if (function.inputs[place].wants_gradient) marked.tensors[marked.inputs[place]] = "";
    }
    const std::vector<bool> needs_gradient = values_with_gradients(
        marked, [&](const std::string& name) { return name.empty() || trained.contains(name); });
    for (std::size_t place = 0; place < rows_.size(); ++place) {
      const GraphNode& node = out().nodes[place];
      const auto rows = static_cast<double>(std::abs(rows_[place]));
      const int degree = rows_[place] < 0 ? 1 : 0;
      linked_.flops.forward.add(rows * static_cast<double>(node.flops), degree);
      linked_.flops.gradient.add(rows * static_cast<double>(gradient_flops(node, needs_gradient)),
                                 degree);
    }
  }

  LinkedFunction linked_;
  const Architecture* architecture_;
  TaskKind task_;
  const TaskLoss* loss_;
  bool is_training_;
  int targets_ = 0;
  Operand class_weights_, logit_mask_;
  int programs_ = 0;
  bool has_run_first_model_ = false;
  std::map<std::string, int> tensors_;
  std::list<ProgramCopy> passes_;
  std::vector<std::int64_t> rows_;  ///< By node.
};

Function::Input batch_input(Function::Input::Kind kind, Sizes shape, bool is_whole) {
  shape.insert(shape.begin(), kEachExample);
  return {kind, std::move(shape), is_whole};
}

}  // namespace

LinkedFunction link(SharedFunction function, const Architecture& architecture, TaskKind task,
                    const TaskLoss& loss, bool is_training) {
  return Linker(std::move(function), architecture, task, loss, is_training).link();
}

Function::Input features_input(const Layout& layout, const Dataset& data) {
  const GraphInput& input = layout.graph->inputs.front();
  Sizes shape = input.shape;
  if (input.is_trimmed()) shape.back() = data.shape.width;
  return batch_input(Function::Input::Kind::kFeatures, std::move(shape), input.is_integer());
}

Function::Input targets_input(const Layout& layout, const Dataset& data) {
  constexpr auto kKind = Function::Input::Kind::kTargets;
  if (data.task == TaskKind::kClassification) return batch_input(kKind, {}, true);
  if (data.task == TaskKind::kRegression) {
    // With any other shape, output - target could broadcast without a word.
    const Sizes output = shape_at(layout, "");
    const Sizes shape =
        data.target_shape.value_or(Sizes(output.begin() + (output.empty() ? 0 : 1), output.end()));
    if (count_of(shape) == data.targets_each) return batch_input(kKind, shape, false);
  }
  if (data.task != TaskKind::kCustom)
    return batch_input(kKind, {data.targets_each}, data.task == TaskKind::kNextToken);
  const GraphInput& input = layout.graph->inputs.at(1);
  return batch_input(kKind, input.shape, input.is_integer());
}

}  // namespace starling
