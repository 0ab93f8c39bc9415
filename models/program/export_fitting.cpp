#include "models/program/export_fitting.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "models/program/named_inputs.h"
#include "models/scoring/scores.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::string sizes_text(const Sizes& sizes) {
  std::vector<std::string> words;
  for (const std::int64_t size : sizes) words.push_back(size < 0 ? "any" : std::to_string(size));
  return "[" + joined(words) + "]";
}

Sizes without_ones(Sizes sizes) {
  std::erase(sizes, 1);
  return sizes;
}

/// Flat numbers may take any shape, and any shape may be flattened. But two shapes must agree,
/// since reading one as the other would scramble an image or a window.
Sizes fit_shape(Sizes wanted, const Sizes& given, const char* what) {
  const Sizes asked = wanted;
  const Sizes axes = without_ones(given);
  const auto dynamic = std::ranges::count_if(wanted, [](std::int64_t size) { return size < 0; });
  auto axis = axes.begin();
  for (std::int64_t& size : wanted) {
    if (size == 1) continue;
    if (size < 0 && dynamic == 1) size = count_of(given) / (count_of(wanted) / size);
    if (size < 0 && axis != axes.end()) size = *axis;
    if (axis != axes.end()) ++axis;
  }
  const Sizes found = without_ones(wanted);
  if (count_of(wanted) == count_of(given) && (found == axes || found.size() < 2 || axes.size() < 2))
    return wanted;
  throw std::invalid_argument(text("it takes {} of the shape {}, but the data's have the shape {}",
                                   what, sizes_text(asked), sizes_text(given)));
}

/// The loss takes logits, so a last op that turns them into probabilities is left out.
void end_at_logits(Program& program, const Dataset& data) {
  static const std::set<std::string> reshapes{"aten::squeeze", "aten::view", "aten::reshape",
                                              "aten::flatten"};
  const auto maker_of = [&](int value) {
    return std::ranges::find_if(program.nodes, [&](const GraphNode& node) {
      return node.values_made() == std::vector{value};
    });
  };
  auto last = maker_of(program.outputs.front());
  const bool is_reshaped = last != program.nodes.end() && reshapes.contains(last->op);
  if (is_reshaped) last = maker_of(last->argument("self").id());
  if (last == program.nodes.end() || data.task == TaskKind::kRegression) return;
  const int logits = last->argument("self").id();
  const std::optional<Sizes>& shape = program.example_shapes[logits];
  const std::int64_t axis = last->argument("dim").integer;
  const bool is_over_classes = (last->op == "aten::softmax" || last->op == "aten::log_softmax") &&
                               data.task != TaskKind::kMultiLabel && !is_reshaped &&
                               (axis == -1 || (shape && axis == std::ssize(*shape)));
  const bool is_for_each_label =
      (last->op == "aten::sigmoid" || last->op == "aten::sigmoid_") &&
      (data.task == TaskKind::kMultiLabel || (shape && count_of(*shape) == 1));
  if (!is_over_classes && !is_for_each_label) return;
  program.outputs = {logits};
  program.ending = is_for_each_label ? "sigmoid" : last->op.substr(last->op.find("::") + 2);
  if (last->op == "aten::sigmoid_") program.nodes.erase(last, program.nodes.end());
}

}  // namespace

std::vector<GraphInput> fit_inputs(ExportedProgram& exported, const Dataset& data) {
  if (!data.columns.empty()) join_named_inputs(exported, data);
  std::vector<GraphInput> inputs = exported.inputs;
  const bool is_custom = data.task == TaskKind::kCustom;
  if (inputs.size() != (is_custom ? 2 : 1)) {
    throw std::invalid_argument(
        is_custom ? "for task: custom, it must take two tensors, the inputs and their targets"
                  : text("it takes {} tensors, but must take one; name several columns in "
                         "data.features, or "
                         "for a module that takes inputs and targets, and returns its loss, set "
                         "task: custom",
                         inputs.size()));
  }
  if (data.columns.empty())
    inputs[0].shape = fit_shape(
        inputs[0].shape, {data.shape.channels, data.shape.height, data.shape.width}, "examples");
  const bool is_whole = data.has_whole_features ||
                        (!data.train.pixels.empty() && data.train.normalization.mean.empty());
  if (inputs[0].is_integer() && !is_whole) {
    throw std::invalid_argument(
        "it takes integers, but the data has features that are fractions, or are normalized");
  }
  if (!is_custom) return inputs;
  inputs[1].shape = fit_shape(inputs[1].shape, {data.targets_each}, "targets");
  const auto is_fraction = [](float target) { return target != std::floor(target); };
  if (inputs[1].is_integer() && (std::ranges::any_of(data.train.targets, is_fraction) ||
                                 std::ranges::any_of(data.test.targets, is_fraction)))
    throw std::invalid_argument("it takes integer targets, but the data has fractions");
  return inputs;
}

std::vector<std::string> choose_outputs(ExportedProgram& exported, const Dataset& data) {
  std::vector<int>& outputs = exported.program.outputs;
  std::vector<std::string> names = exported.output_names;
  const bool is_custom = data.task == TaskKind::kCustom;
  const std::size_t named = std::ranges::find(names, is_custom ? "loss" : "logits") - names.begin();
  const auto main = static_cast<std::ptrdiff_t>(named < names.size() ? named : 0);
  std::rotate(outputs.begin(), outputs.begin() + main, outputs.begin() + main + 1);
  if (!is_custom) {
    outputs.resize(1);
    end_at_logits(exported.program, data);
    return {};
  }
  names.erase(names.begin() + main);
  for (const std::string& name : names) {
    if (name.empty()) {
      throw std::invalid_argument(
          "its metrics need names; return the loss and a dict, such as loss, {'accuracy': share}");
    }
    if (const std::string fault = fault_of_metric_name(name); !fault.empty())
      throw std::invalid_argument(text("its metric {} needs another name: {}", quote(name), fault));
  }
  if (names.size() > kMostTaskMetrics)
    throw std::invalid_argument(text("it is past the limit of {} metrics", kMostTaskMetrics));
  return names;
}

void check_output(const Sizes& sizes, std::int64_t examples, std::int64_t window,
                  const Dataset& data) {
  const std::int64_t first = sizes.empty() ? 0 : sizes.front();
  const std::int64_t each = first == examples ? count_of(sizes) / examples : 0;
  std::string wanted;
  if (data.task == TaskKind::kCustom) {
    if (count_of(sizes) == 1 || each == 1) return;
    wanted = "a loss and metrics that are each one number, or one for each example";
  } else if (data.task == TaskKind::kNextToken) {
    const Sizes places(sizes.begin(), sizes.end() - (sizes.empty() ? 0 : 1));
    const bool has_places = places == Sizes{examples, window} ||
                            places == Sizes{examples * window} || places == Sizes{examples};
    if (has_places && sizes.back() >= data.vocabulary) return;
    wanted = text("logits of the shape [{}, {}, {}], one for each token at each place", examples,
                  window, data.vocabulary);
  } else {
    const bool classifies = data.task == TaskKind::kClassification;
    if (each == data.outputs() || (classifies && data.classes == 2 && each == 1)) return;
    wanted = text("{} {} for each example", data.outputs(),
                  data.task == TaskKind::kRegression ? "numbers" : "logits");
  }
  throw std::invalid_argument(
      text("it must give {}, but for {} examples it gives the shape {}. Of several outputs, the "
           "one named logits counts, or else the first",
           wanted, examples, sizes_text(sizes)));
}

void require_any_batch_size(const ExportedProgram& exported) {
  if (!exported.fixed_batch) return;
  static const std::set<std::string> plain{
      "linear",     "conv1d",     "conv2d",      "batch_norm", "layer_norm",         "group_norm",
      "relu",       "tanh",       "sigmoid",     "gelu",       "leaky_relu",         "silu",
      "elu",        "dropout",    "flatten",     "embedding",  "feature_dropout",    "max_pool1d",
      "max_pool2d", "avg_pool2d", "log_softmax", "softmax",    "adaptive_avg_pool2d"};
  for (const GraphNode& node : exported.program.nodes) {
    if (plain.contains(node.op.substr(node.op.find("::") + 2))) continue;
    if (node.op == "aten::add" && node.values_read().size() == 2) continue;
    throw std::invalid_argument(
        text("it was exported for batches of exactly {}, a size that {} may have built in. {}",
             *exported.fixed_batch, node.description(), kHowToExport));
  }
}

void switch_to_training(Program& program, const std::set<std::string>& frozen,
                        const std::string& path) {
  bool has_flags = false;
  bool has_attention = false;
  for (GraphNode& node : program.nodes) {
    const Operand* flag = node.training_flag();
    if ((flag != nullptr && flag->integer != 0) || node.argument("dropout_p").as_number() > 0)
      return;
    has_flags =
        has_flags || flag != nullptr || node.op == "aten::_native_batch_norm_legit_no_training";
    has_attention = has_attention || node.op == "aten::scaled_dot_product_attention";
  }
  if (!has_flags) return;
  log_warning(text(
      "{} seems to have been exported in evaluation mode. Training turns on its dropout, and the "
      "batch norms that are not frozen, but nothing else that depends on the mode{}. To train as "
      "PyTorch does, export it after model.train()",
      path, has_attention ? ", such as dropout in attention" : ""));
  for (GraphNode& node : program.nodes) {
    const auto gain = program.tensors.find(node.argument("weight").id());
    const bool is_frozen = node.argument("weight").is_value() && gain != program.tensors.end() &&
                           frozen.contains(gain->second);
    if (Operand* flag = node.training_flag()) *flag = Operand::flag(!is_frozen);
  }
}

}  // namespace starling
