#include "models/backend/torch/training/model_passes.h"

#include <ATen/ATen.h>
#include <cmath>
#include <numeric>
#include <ranges>
#include "models/backend/torch/interpreter/graph_runner.h"
#include "models/backend/torch/runtime/per_model.h"
#include "models/backend/torch/training/task_losses.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

template <class T>
std::vector<T> chosen_items(const std::vector<T>& all, const std::vector<std::size_t>& models) {
  std::vector<T> some;
  for (const std::size_t model : models) some.push_back(all[model]);
  return some;
}

at::Tensor chosen_rows(const at::Tensor& all, const std::vector<std::size_t>& models) {
  return all.defined() ? at::stack(chosen_items(all.unbind(), models)) : all;
}

/// As [models, 1, classes]: 0 for the logits that Loss::only_labels leaves out, and 1 for the rest.
at::Tensor logit_mask(const Runtime& runtime, const std::vector<Loss>& losses,
                      const at::Tensor& logits) {
  std::vector<std::uint8_t> kept;
  for (const Loss& loss : losses) {
    for (Label label = 0; label < logits.size(-1); ++label)
      kept.push_back(loss.only_labels.empty() || std::ranges::count(loss.only_labels, label) > 0);
  }
  return runtime.upload(kept, logits.scalar_type()).view({std::ssize(losses), 1, -1});
}

}  // namespace

ModelPasses::ModelPasses(const Runtime& runtime, const Problem& problem, const Split& split)
    : runtime_(&runtime),
      problem_(&problem),
      split_(&split),
      examples_(runtime, *problem.data, split),
      runners_(problem.architecture, runtime.device()),
      functions_(runtime, problem, examples_),
      compiled_(runtime, problem, split, examples_, runners_, functions_) {}

const std::string& ModelPasses::fault_under_vmap(int size, SharedPass kind) const {
  const std::scoped_lock lock(checking_);
  const auto [found, is_new] = faults_.try_emplace({size, kind});
  const Layout& layout = problem_->architecture.at(size);
  if (is_new && layout.graph->is_imported)
    found->second = fault_of_sharing(layout, *problem_->data, kind);
  return found->second;
}

std::vector<std::vector<std::size_t>> ModelPasses::passes_for(int size,
                                                              const ExamplesPerModel& examples,
                                                              const Loss& loss,
                                                              SharedPass kind) const {
  if (examples.size() == 1) return {{0}};
  const Layout& layout = problem_->architecture.at(size);
  const bool may_pad = !layout.graph->mixes_examples && !loss.objective;
  bool may_share = !obstacle_to_batching(layout) && fault_under_vmap(size, kind).empty();
  if (loss.objective && may_share) {
    const LinkedFunction& linked = functions_.linked(*loss.objective, true);
    may_share = linked.why_alone.empty() &&
                std::ranges::all_of(linked.function->models | std::views::drop(1), [&](int frozen) {
                  return fault_under_vmap(frozen, SharedPass::kEvaluations).empty();
                });
  }
  std::map<std::size_t, std::vector<std::size_t>> by_length;
  for (std::size_t model = 0; model < examples.size(); ++model) {
    const std::size_t length = may_pad ? 0 : examples[model].size();
    by_length[may_share ? length : model].push_back(model);
  }
  std::vector<std::vector<std::size_t>> passes;
  for (auto& [length, models] : by_length) passes.push_back(std::move(models));
  return passes;
}

double ModelPasses::flops_of_step(int size, const Loss& loss, std::int64_t examples) const {
  if (loss.objective)
    return functions_.linked(*loss.objective, true).flops.gradient.of(1, examples);
  return static_cast<double>(examples) *
         static_cast<double>(problem_->architecture.at(size).gradient_flops);
}

Work ModelPasses::shortfall(int size, const Loss& loss, bool scales_loss) const {
  const Layout& layout = problem_->architecture.at(size);
  const std::optional<Work::Obstacle> obstacle = compiled_.obstacle(scales_loss);
  Work work;
  const LinkedFunction* linked =
      loss.objective ? &functions_.linked(*loss.objective, true) : nullptr;
  const Program& program = linked != nullptr ? linked->program : layout.graph->training;
  if (const std::string why = program.why_eager(); !why.empty()) {
    work.untuned_flops[{"eager", why}] = flops_of_step(size, loss, 1);
    if (runtime_->is_batched()) work.unbatched.insert({"eager", why});
    return work;
  }
  if (!obstacle)
    return {.untuned_flops = compiled_.left_to_the_library(flops_of_step(size, loss, 1))};
  work.untuned_flops[*obstacle] = flops_of_step(size, loss, 1);
  if (linked != nullptr && !linked->why_alone.empty() && runtime_->is_batched())
    work.unbatched.insert({linked->function->name, linked->why_alone});
  if (const std::optional<Work::Obstacle> alone = obstacle_to_batching(layout)) {
    if (runtime_->is_batched()) work.unbatched.insert(*alone);
  }
  if (runtime_->is_batched() && work.unbatched.empty()) {
    if (const std::string& fault = fault_under_vmap(size, SharedPass::kGradients); !fault.empty())
      work.unbatched.insert({"model", fault});
  }

  const at::ScalarType type = scales_loss ? at::kHalf : runtime_->training_type();
  const Interpreter& interpreter =
      linked != nullptr ? functions_.interpreter(loss, type) : runners_.at(size, type).training();
  for (const GraphNode* node : interpreter.unbatched_nodes())
    work.unbatched.insert({node->op, "PyTorch has no rule to compute it for many models at once"});
  return work;
}

at::Tensor ModelPasses::chunk_gradient(const MinibatchPerModel& minibatches,
                                       const at::Tensor& weights, const at::Tensor& loss_scale,
                                       const DeviceExamples::Chunk& chunk,
                                       const PassOptions& options) const {
  const Layout& layout = problem_->architecture.at(minibatches.size);
  const auto loss = [&](std::vector<at::Tensor> outputs) {
    if (!std::ranges::all_of(minibatches.losses, &Labels::empty, &Loss::only_labels))
      outputs.front() =
          outputs.front() * logit_mask(*runtime_, minibatches.losses, outputs.front());
    const TaskLosses task_losses(*problem_->data, chunk, outputs, runtime_->arithmetic(),
                                 options.counted_places);
    const PerModel lengths(*runtime_, weights.size(0), [&](std::int64_t model) {
      return divisor_of_losses(*problem_->data, *split_, minibatches.examples[model],
                               task_losses.places());
    });
    at::Tensor each = task_losses.losses();
    if (chunk.mask.defined()) each = each * chunk.mask.t();
    if (loss_scale.defined()) each = each * loss_scale;
    return lengths.divide(each.sum(1, /*keepdim=*/true)).sum();
  };
  return runners_.at(minibatches.size, weights.scalar_type())
      .gradient(weights, examples_.inputs_for(*layout.graph, chunk), options, loss);
}

at::Tensor ModelPasses::places_counted(const Layout& layout, const ExamplesPerModel& examples,
                                       std::int64_t first,
                                       const DeviceExamples::Chunk& chunk) const {
  if (examples.size() > 1 || !layout.graph->has_head) return {};
  const std::vector<std::int64_t> places =
      counted_places(*problem_->data, *split_, examples[0].subspan(first, chunk.targets.size(0)),
                     chunk.targets.size(2));
  return places.empty() ? at::Tensor() : runtime_->upload(places, at::kLong);
}

at::Tensor ModelPasses::gradient_of_task(const MinibatchPerModel& minibatches,
                                         const at::Tensor& working,
                                         const at::Tensor& loss_scale) const {
  const Layout& layout = problem_->architecture.at(minibatches.size);
  PassOptions options{.is_training = true,
                      .loss = minibatches.losses.front(),
                      .keys = minibatches.keys,
                      .is_tuned = runtime_->tunes_interpreted(working)};
  options.piece_length = examples_in_a_piece(layout, options.loss);
  const auto length = static_cast<std::int64_t>(longest(minibatches.examples));
  const std::int64_t count =
      runtime_->pass_sizes().training_chunk(layout, options.loss, working.size(0));
  at::Tensor result;
  for (std::int64_t first = 0; first < length; first += count) {
    runtime_->throw_if_given_up();
    auto chunk = examples_.for_training(minibatches, {first, count}, options.piece_length);
    if (layout.graph->inputs.front().is_trimmed())
      examples_.trim(chunk, minibatches.examples, {first, count});
    options.first_piece = first / options.piece_length;
    options.mask = chunk.mask;
    options.counted_places = places_counted(layout, minibatches.examples, first, chunk);
    const at::Tensor part =
        chunk_gradient(minibatches, working, loss_scale, chunk, options).to(runtime_->arithmetic());
    result = result.defined() ? result.add_(part) : part;
  }
  return result;
}

ModelPasses::Results ModelPasses::gradient_in_one_pass(const MinibatchPerModel& minibatches,
                                                       const at::Tensor& weights,
                                                       const FunctionInputs& inputs,
                                                       const at::Tensor& loss_scale) const {
  const Layout& layout = problem_->architecture.at(minibatches.size);
  const at::Tensor working = loss_scale.defined() ? weights.to(at::kHalf) : weights;
  Results results =
      minibatches.losses.front().objective
          ? functions_.gradient(functions_.pass_on(minibatches, working, inputs, true), inputs,
                                loss_scale)
          : Results{gradient_of_task(minibatches, working, loss_scale)};
  results.gradient = results.gradient.to(runtime_->arithmetic());
  const at::Tensor trained = results.gradient.slice(1, 0, layout.trainable);
  if (loss_scale.defined()) trained.div_(loss_scale);
  // A module's own mean over no targets is 0 / 0, and there is nothing to learn from it.
  for (std::int64_t model = 0; problem_->data->task == TaskKind::kCustom && model < trained.size(0);
       ++model) {
    if (have_no_target(*problem_->data, *split_, minibatches.examples[model]))
      trained[model].nan_to_num_(0, 0, 0);
  }
  const PerModel l2(*runtime_, weights.size(0),
                    [&](std::int64_t model) { return minibatches.losses[model].l2; });
  if (!l2.is_zero()) l2.add_times(trained, weights.slice(1, 0, layout.trainable));
  return results;
}

ModelPasses::Results ModelPasses::gradient(const MinibatchPerModel& minibatches,
                                           const at::Tensor& weights, const FunctionInputs& inputs,
                                           const at::Tensor& loss_scale) const {
  const at::Tensor working = runtime_->for_training(weights);
  std::optional<Results> results;
  if (!loss_scale.defined()) results = compiled_.gradient(minibatches, working, inputs);
  if (!results)
    results = gradient_in_passes(minibatches, working, inputs, loss_scale, SharedPass::kGradients);
  results->gradient = results->gradient.to(weights.dtype());
  return std::move(*results);
}

std::vector<at::Tensor> ModelPasses::results(const MinibatchPerModel& minibatches,
                                             const at::Tensor& weights,
                                             const FunctionInputs& inputs, bool is_training) const {
  if (auto made = compiled_.results(minibatches, weights, inputs, is_training))
    return std::move(*made);
  return functions_.results(functions_.pass_on(minibatches, weights, inputs, is_training), inputs,
                            is_training);
}

ModelPasses::Results ModelPasses::gradient_in_passes(const MinibatchPerModel& minibatches,
                                                     const at::Tensor& working,
                                                     const FunctionInputs& inputs,
                                                     const at::Tensor& loss_scale,
                                                     SharedPass kind) const {
  const auto passes =
      passes_for(minibatches.size, minibatches.examples, minibatches.losses.front(), kind);
  if (passes.size() == 1) return gradient_in_one_pass(minibatches, working, inputs, loss_scale);
  // By result, and then by model. The gradient comes last.
  std::vector<std::vector<at::Tensor>> rows;
  for (const std::vector<std::size_t>& models : passes) {
    Results part = gradient_in_one_pass(
        {minibatches.size, chosen_items(minibatches.examples, models),
         chosen_items(minibatches.losses, models), chosen_items(minibatches.keys, models)},
        chosen_rows(working, models), inputs.of(models), chosen_rows(loss_scale, models));
    part.others.push_back(part.gradient);
    rows.resize(part.others.size(), std::vector<at::Tensor>(minibatches.examples.size()));
    for (std::size_t result = 0; result < rows.size(); ++result) {
      for (std::int64_t i = 0; i < std::ssize(models); ++i)
        rows[result][models[i]] = part.others[result][i];
    }
  }
  Results results{at::stack(rows.back())};
  for (std::size_t result = 0; result + 1 < rows.size(); ++result)
    results.others.push_back(at::stack(rows[result]));
  return results;
}

std::vector<at::Tensor> ModelPasses::evaluate(int size, const at::Tensor& weights,
                                              const ExamplesPerModel& examples,
                                              DeviceExamples::Stretch stretch,
                                              bool flip_labels) const {
  runtime_->throw_if_given_up();
  if (auto made = compiled_.evaluate(size, weights, examples.front(), stretch, flip_labels))
    return std::move(*made);
  const Layout& layout = problem_->architecture.at(size);
  const Dataset& data = *problem_->data;
  DeviceExamples::Chunk chunk = examples_.for_evaluation(examples, stretch);
  if (flip_labels) chunk.labels = (data.classes - 1) - chunk.labels;
  if (layout.graph->inputs.front().is_trimmed()) examples_.trim(chunk, examples, stretch);
  const PassOptions options{
      .first_piece = stretch.first / stretch.count,
      .is_tuned = runtime_->tunes_interpreted(weights),
      .counted_places = places_counted(layout, examples, stretch.first, chunk)};
  const GraphRunner& runner = runners_.at(size, weights.scalar_type());
  const std::vector<at::Tensor> inputs = examples_.inputs_for(*layout.graph, chunk);
  if (layout.graph->stages) return runner.first_stage(weights, inputs, options);
  return {TaskLosses(data, chunk, runner.outputs(weights, inputs, options), runtime_->arithmetic(),
                     options.counted_places)
              .records()};
}

at::Tensor ModelPasses::records_of(int size, const at::Tensor& weights,
                                   const ExamplesPerModel& examples, bool flip_labels) const {
  const Layout& layout = problem_->architecture.at(size);
  const Dataset& data = *problem_->data;
  const auto length = static_cast<std::int64_t>(longest(examples));
  const std::int64_t count = runtime_->pass_sizes().evaluation_chunk(layout, weights.size(0));
  if (!layout.graph->stages) {
    std::vector<at::Tensor> records;
    for (std::int64_t first = 0; first < length; first += count)
      records.push_back(evaluate(size, weights, examples, {first, count}, flip_labels).front());
    return records.size() == 1 ? records.front() : at::cat(records, 1);
  }
  if (length > most_examples_scored(layout))
    throw std::runtime_error(text("{}, not {}", why_too_many_to_score(layout), length));
  Pool pool(*layout.graph->stages);
  for (std::int64_t first = 0; first < length; first += count)
    pool.add(evaluate(size, weights, examples, {first, count}, flip_labels));
  DeviceExamples::Chunk all = examples_.targets_of_all(examples);
  if (flip_labels) all.labels = (data.classes - 1) - all.labels;
  return TaskLosses(data, all,
                    runners_.at(size, weights.scalar_type()).last_stage(weights, pool, length, {}),
                    runtime_->arithmetic())
      .records();
}

at::Tensor ModelPasses::records_by_length(int size, const at::Tensor& weights,
                                          std::span<const ExampleId> examples,
                                          bool flip_labels) const {
  std::vector<std::size_t> order(examples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return split_->lengths[examples[i]]; });
  const ExampleIds sorted = chosen_items(ExampleIds(examples.begin(), examples.end()), order);
  const at::Tensor made = records_of(size, weights, {sorted}, flip_labels);
  const std::vector<std::int64_t> places(order.begin(), order.end());
  return at::empty_like(made).index_copy_(1, runtime_->upload(places, at::kLong), made);
}

std::vector<Predictions> ModelPasses::predict_in_one_pass(int size, const at::Tensor& weights,
                                                          const ExamplesPerModel& examples,
                                                          bool flip_labels) const {
  const Dataset& data = *problem_->data;
  std::vector<Predictions> predictions(examples.size());
  const auto length = static_cast<std::int64_t>(longest(examples));
  if (length == 0) return predictions;
  const bool is_trimmed = problem_->architecture.at(size).graph->inputs.front().is_trimmed();
  const at::Tensor made = is_trimmed
                              ? records_by_length(size, weights, examples.front(), flip_labels)
                              : records_of(size, weights, examples, flip_labels);
  const std::int64_t width = made.size(2);
  const std::vector<double> records = Runtime::to_host(made);
  for (std::size_t model = 0; model < examples.size(); ++model) {
    Predictions& own = predictions[model];
    for (std::size_t i = 0; i < examples[model].size(); ++i) {
      const double* next = &records[width * ((model * length) + i)];
      const double* const end = next + width;
      own.losses.push_back(*next++);
      if (data.task == TaskKind::kClassification)
        own.labels.push_back(static_cast<std::int64_t>(*next++));
      if (data.task == TaskKind::kNextToken) own.weights.push_back(*next++);
      if (data.task == TaskKind::kCustom) {
        const bool is_empty = std::isnan(own.losses.back()) &&
                              have_no_target(data, *split_, {&examples[model][i], 1});
        own.weights.push_back(is_empty ? 0 : 1);
      }
      own.outputs.insert(own.outputs.end(), next, end);
    }
  }
  return predictions;
}

std::vector<Predictions> ModelPasses::predict(int size, const at::Tensor& weights,
                                              const ExamplesPerModel& examples,
                                              bool flip_labels) const {
  const at::Tensor working = runtime_->for_training(weights);
  const auto passes = passes_for(size, examples, {}, SharedPass::kEvaluations);
  if (passes.size() == 1) return predict_in_one_pass(size, working, examples, flip_labels);
  std::vector<Predictions> predictions(examples.size());
  for (const std::vector<std::size_t>& models : passes) {
    std::vector<Predictions> part = predict_in_one_pass(
        size, chosen_rows(working, models), chosen_items(examples, models), flip_labels);
    for (std::size_t i = 0; i < models.size(); ++i) predictions[models[i]] = std::move(part[i]);
  }
  return predictions;
}

}  // namespace starling
