#include "models/backend/torch/training/function_passes.h"

#include <ATen/ATen.h>
#include <ranges>

#include "models/backend/torch/interpreter/graph_runner.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using InputKind = Function::Input::Kind;

bool is_of_the_batch(const Function::Input& input) { return input.kind <= InputKind::kPlaces; }

/// As shaped_input() needs it.
GraphInput as_graph_input(const Function::Input& input, const at::Tensor& given) {
  constexpr int kLongType = 5;
  GraphInput form{{input.shape.begin() + 1, input.shape.end()}};
  if (input.is_whole) form.scalar_type = kLongType;
  // A sequence may have been trimmed.
  if (c10::multiply_integers(form.shape) != c10::multiply_integers(given.sizes().slice(2)))
    form.shape.back() = -1;
  return form;
}

at::Tensor flat_rows(const at::Tensor& result) {
  return result.detach().reshape({result.size(0), -1});
}

}  // namespace

Objective shared_part(const Objective& objective) {
  Objective shared{.function = objective.function, .task_loss = objective.task_loss};
  std::ranges::fill(shared.task_loss.class_weights, 0);
  return shared;
}

FunctionInputs FunctionInputs::of(const std::vector<std::size_t>& calls) const {
  const auto rows_of = [&](const at::Tensor& all) {
    if (!all.defined()) return all;
    if (all.size(0) == 1) return all.expand({std::ssize(calls), -1});
    std::vector<at::Tensor> rows;
    for (const std::size_t call : calls) rows.push_back(all[static_cast<std::int64_t>(call)]);
    return at::stack(rows);
  };
  FunctionInputs some;
  std::ranges::transform(frozen, std::back_inserter(some.frozen), rows_of);
  std::ranges::transform(given, std::back_inserter(some.given), rows_of);
  for (const std::size_t call : calls) {
    if (!places.empty()) some.places.push_back(places[call]);
  }
  return some;
}

FunctionPasses::Prepared& FunctionPasses::prepared(const Objective& objective,
                                                   bool is_training) const {
  const OpArguments key = OpArguments::of(std::pair(shared_part(objective), is_training));
  const std::scoped_lock lock(mutex_);
  Prepared& made = prepared_[key];
  if (!made.linked) {
    made.linked = std::make_unique<const LinkedFunction>(
        link(published_function(objective.function), problem_->architecture, problem_->data->task,
             objective.task_loss, is_training));
  }
  return made;
}

bool FunctionPasses::is_among_first_uses(const Objective& objective) const {
  constexpr std::int64_t kFirstUses = 16;
  Prepared& made = prepared(objective, true);
  const std::scoped_lock lock(mutex_);
  return ++made.uses <= kFirstUses;
}

const ProgramRunner& FunctionPasses::runner(const Loss& loss, bool is_training,
                                            at::ScalarType type) const {
  static const Layout kNoModel;
  Prepared& made = prepared(*loss.objective, is_training);
  const LinkedFunction& linked = *made.linked;
  const std::vector<int>& models = linked.function->models;
  const std::scoped_lock lock(mutex_);
  return made.runners
      .try_emplace(type, linked.program,
                   models.empty() ? kNoModel : problem_->architecture.at(models.front()),
                   linked.others, runtime_->options().dtype(type))
      .first->second;
}

FunctionPasses::Pass FunctionPasses::pass_on(const MinibatchPerModel& minibatches,
                                             const at::Tensor& weights,
                                             const FunctionInputs& inputs, bool is_training) const {
  runtime_->throw_if_given_up();
  const Loss& loss = minibatches.losses.front();
  Pass pass{.size = minibatches.size, .loss = &loss, .weights = weights, .keys = minibatches.keys};
  const std::int64_t length = std::ssize(minibatches.examples.front());
  if (length == 0) return pass;
  const DeviceExamples::Stretch all{0, length};
  pass.batch = is_training ? examples_->for_training(
                                 minibatches, all,
                                 examples_in_a_piece(problem_->architecture.at(pass.size), loss))
                           : examples_->for_evaluation(minibatches.examples, all);
  if (linked(*loss.objective, is_training).takes_any_length)
    examples_->trim(pass.batch, minibatches.examples, all);
  std::vector<std::int64_t> places;
  for (std::size_t model = 0; model < inputs.places.size(); ++model) {
    for (const ExampleId example : minibatches.examples[model])
      places.push_back(inputs.places[model]->at(example));
  }
  if (!places.empty()) pass.places = runtime_->upload(places, at::kLong).view({-1, length}).t();
  return pass;
}

std::vector<at::Tensor> FunctionPasses::batch_for(const Function& function,
                                                  const Pass& pass) const {
  std::vector<at::Tensor> batch(function.inputs.size());
  for (std::size_t place = 0; pass.batch.features.defined() && place < batch.size(); ++place) {
    const InputKind kind = function.inputs[place].kind;
    if (kind == InputKind::kFeatures) {
      batch[place] = examples_->features_for(
          problem_->architecture.at(pass.size).graph->inputs.front(), pass.batch);
    } else if (kind == InputKind::kTargets) {
      batch[place] = pass.batch.targets.defined() ? pass.batch.targets : pass.batch.labels;
    } else if (kind == InputKind::kPlaces) {
      batch[place] = pass.places;
    }
  }
  return batch;
}

template <class Body>
auto FunctionPasses::with_program(const Pass& tensors, const FunctionInputs& inputs,
                                  bool is_training, const Body& body) const {
  const Loss& loss = *tensors.loss;
  const at::Tensor& weights = tensors.weights;
  const LinkedFunction& whole = linked(*loss.objective, is_training);
  const Function& function = *whole.function;
  PassOptions options{.is_training = is_training,
                      .keys = tensors.keys,
                      .is_tuned = runtime_->tunes_interpreted(weights)};
  options.loss = {.activation_bits = loss.activation_bits, .activation_gain = loss.activation_gain};
  ProgramRunner::Inputs pass{.examples = 1};
  if (!function.models.empty()) {
    options.piece_length = examples_in_a_piece(problem_->architecture.at(tensors.size), loss);
    pass.examples = function.examples_in_a_pass(
        tensors.batch.labels.defined() ? tensors.batch.labels.size(0) : 0);
  }
  std::vector<at::Tensor> given = batch_for(function, tensors);
  given.resize(inputs.given.size());
  const bool is_written = !whole.program.writes_in_place.empty();
  for (std::size_t place = 0; place < given.size(); ++place) {
    if (!inputs.given[place].defined()) continue;
    const Function::Input* input =
        place < function.inputs.size() ? &function.inputs[place] : nullptr;
    Sizes sizes = input != nullptr ? input->shape : Sizes{-1};
    sizes.insert(sizes.begin(), weights.size(0));
    const bool is_whole = input != nullptr && input->is_whole;
    given[place] = inputs.given[place]
                       .to(is_whole ? at::kLong : weights.scalar_type(), false, is_written)
                       .reshape(sizes);
    if (input != nullptr && input->wants_gradient)
      pass.leaves.push_back(given[place] = given[place].detach().requires_grad_());
  }
  for (const at::Tensor& model : inputs.frozen) pass.frozen.push_back(model.to(weights.dtype()));
  pass.at = [&](const GraphPass& running, std::size_t place) -> c10::IValue {
    if (!given[place].defined()) return {};
    if (place >= function.inputs.size() || !is_of_the_batch(function.inputs[place]))
      return running.hide_models(given[place]);
    return shaped_input(running, given[place],
                        as_graph_input(function.inputs[place], given[place]));
  };
  try {
    return body(runner(loss, is_training, weights.scalar_type()), pass, options);
  } catch (const NodeError& error) {
    throw NodeError(text("in its {} {}, {}", function.models.empty() ? "op" : "function",
                         function.name, error.what()));
  }
}

FunctionPasses::Results FunctionPasses::gradient(const Pass& pass, const FunctionInputs& inputs,
                                                 const at::Tensor& loss_scale) const {
  const auto loss = [&](const ProgramRunner::Outputs& outputs) {
    if (!outputs.front().requires_grad())
      throw std::invalid_argument("its loss depends on no trained parameter");
    const at::Tensor each = outputs.front().to(runtime_->arithmetic());
    return (loss_scale.defined() ? each * loss_scale.view(-1) : each).sum();
  };
  const ProgramRunner::Differentiated made = with_program(
      pass, inputs, true,
      [&](const ProgramRunner& program, const auto& given, const PassOptions& options) {
        return program.gradient(pass.weights, given, options, loss);
      });
  Results results{made.gradient};
  std::ranges::transform(made.outputs | std::views::drop(1), std::back_inserter(results.others),
                         flat_rows);
  std::ranges::transform(made.of_leaves, std::back_inserter(results.others), flat_rows);
  return results;
}

std::vector<at::Tensor> FunctionPasses::results(const Pass& pass, const FunctionInputs& inputs,
                                                bool is_training) const {
  std::vector<at::Tensor> outputs = with_program(
      pass, inputs, is_training,
      [&](const ProgramRunner& program, const auto& given, const PassOptions& options) {
        return program.outputs(pass.weights, given, options);
      });
  std::ranges::transform(outputs, outputs.begin(), flat_rows);
  return outputs;
}

}  // namespace starling
