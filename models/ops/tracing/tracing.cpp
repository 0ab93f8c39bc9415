#include "models/ops/tracing/tracing.h"

#include <numeric>

namespace starling {
namespace {

Expr plain_loss(ModelExpr model, const BatchExpr& batch) { return batch.loss(model(batch.x)); }

/// As scikit-learn has them. A class without examples counts as an average one.
std::vector<double> balanced_weights(const std::vector<std::int64_t>& counts) {
  const auto held = static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  const double mean = std::accumulate(counts.begin(), counts.end(), 0.0) / held;
  std::vector<double> weights;
  for (const std::int64_t count : counts)
    weights.push_back(count > 0 ? mean / static_cast<double>(count) : 1);
  return weights;
}

const Function& own_task_loss(const LossMaker& make, const Weights& model) {
  SharedFunction& known =
      detail::FunctionCache::of(*model.space).traces[{&make, OpArguments::of(model.size)}];
  const Dataset& data = *model.space->data;
  if (!known) {
    known = make({Function::Input::Kind::kTensor, shape_at(model.layout(), ""), false,
                  /*wants_gradient=*/true},
                 targets_input(model.layout(), data), data.task);
  }
  return *known;
}

}  // namespace

Objective detail::CallArguments::objective(const Function& function) const {
  Objective made{.function = function.id, .numbers = numbers, .handles = {frozen}};
  made.handles.values.insert(made.handles.values.end(), inputs.begin(), inputs.end());
  return made;
}

std::vector<Handle> detail::CallArguments::results(const Function& function, RandomKey key) const {
  OpInputs handles;
  for (const Value& input : inputs) handles.push_back(&input);
  WeightsList models;
  for (const Weights& vector : vectors) models.push_back(&vector);
  return call_function(*space, function, {function.id, key, numbers}, handles, models);
}

LossMaker loss_from(Expr (*function)(const Expr& output, const Expr& targets)) {
  return
      [function](const Function::Input& output, const Function::Input& targets, TaskKind /*task*/) {
        const ModelSpace none;
        detail::Tracer tracer(none);
        const Expr first = tracer.add_input(output);
        const Expr loss = function(first, tracer.add_input(targets));
        if (!loss.shape.empty())
          throw std::invalid_argument("train.loss must give one number, such as a mean");
        return std::move(tracer).finish({loss}, Function::Result::Kind::kTensor);
      };
}

Loss with_objective(Loss loss, const BoundFunction& function, const Weights& model,
                    const TrainSettings& train, const std::vector<std::int64_t>& label_counts) {
  if (!function && !train.changes_loss()) return loss;
  loss.objective = function ? function(model) : objective_of(plain_loss)(model);
  loss.objective->task_loss = {
      train.loss != nullptr ? own_task_loss(*train.loss, model).id : 0, train.label_smoothing,
      train.balances_classes ? balanced_weights(label_counts) : train.class_weights,
      !loss.only_labels.empty()};
  return loss;
}

}  // namespace starling
