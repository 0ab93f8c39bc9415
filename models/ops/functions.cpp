#include "models/ops/functions.h"

#include "sim/io/strings.h"

namespace starling {
namespace {

Tensor tensor_for(const Function::Result& result, const ModelSpace& space, std::int64_t examples) {
  Sizes shape = result.shape;
  for (std::int64_t& size : shape) size = size < 0 ? -size * examples : size;
  using enum TensorForm::Kind;
  return Tensor::from({}, TensorForm::of(shape, result.is_whole ? kWhole : kValues), space);
}

OpInputs inputs_of_pass(const Weights& model, const Examples& examples, const Loss& loss) {
  OpInputs inputs{&model.value, &examples.value};
  const SharedFunction function =
      loss.objective ? published_function(loss.objective->function) : nullptr;
  if (examples.count == 0 && (!function || function->reads_examples()))
    throw std::invalid_argument("a gradient needs at least one example");
  if (!function) return inputs;
  detail::require_size(model, function->models.at(0));
  loss.objective->add_handles_to(inputs);
  return inputs;
}

}  // namespace

detail::FunctionCache& detail::FunctionCache::of(const ModelSpace& space) {
  if (!space.functions) space.functions = std::make_shared<FunctionCache>();
  return *space.functions;
}

std::vector<Tensor> detail::further_results(const Objective& objective, const ModelSpace& space,
                                            std::optional<std::int64_t> examples) {
  const SharedFunction function = published_function(objective.function);
  if (!function->results.at(0).shape.empty())
    throw std::invalid_argument(
        text("the loss {} must give one number first, such as a mean", function->name));
  std::vector<Tensor> results;
  for (const Function::Result& result : std::span(function->results).subspan(1)) {
    if (!examples && std::ranges::any_of(result.shape, [](std::int64_t size) { return size < 0; }))
      throw std::invalid_argument(
          text("what {} gives besides its loss is summed over the steps, so it cannot have an axis "
               "over the examples",
               function->name));
    results.push_back(tensor_for(result, space, examples.value_or(0)));
  }
  return results;
}

Gradients gradients(const Weights& model, const Batch& batch, const Loss& loss) {
  const ModelSpace& space = *model.space;
  const OpInputs inputs = inputs_of_pass(model, batch.examples, loss);
  std::vector<Tensor> tensors;
  std::ptrdiff_t results = 0;
  if (loss.objective) {
    tensors = detail::further_results(*loss.objective, space, batch.count());
    results = std::ssize(tensors);
    const SharedFunction function = published_function(loss.objective->function);
    for (const Function::Input& input : function->inputs) {
      if (input.wants_gradient) tensors.push_back(tensor_for({.shape = input.shape}, space, 0));
    }
  }
  const auto op = [&] { return GradientOp{model.size, loss, batch.step, batch.examples.count}; };
  const std::vector<Value> gradient =
      detail::add_op_with_tensors(space, op, inputs, {space.bytes(model.size)}, tensors);
  return {{gradient.front(), model.size, &space, model.lineage.of_its_gradient()},
          {tensors.begin(), tensors.begin() + results},
          {tensors.begin() + results, tensors.end()}};
}

std::vector<Tensor> forward(const Weights& model, const Examples& examples, const ForwardOp& op) {
  const OpInputs inputs = inputs_of_pass(model, examples, op.pass.loss);
  const SharedFunction function = published_function(op.pass.loss.objective.value().function);
  std::vector<Tensor> results;
  for (const Function::Result& result : function->results) {
    results.push_back(
        tensor_for(result, *model.space, op.pass.batches.examples_seen(examples.count)));
  }
  detail::add_op_with_tensors(*model.space, [&] { return op; }, inputs, {}, results);
  return results;
}

std::vector<Handle> call_function(const ModelSpace& space, const Function& function,
                                  const TracedOp& op, const OpInputs& inputs,
                                  const detail::WeightsList& vectors) {
  using enum Function::Result::Kind;
  std::vector<std::int64_t> bytes;
  for (const Function::Result& result : function.results) {
    if (result.kind == kNumber) {
      bytes.push_back(0);
    } else {
      bytes.push_back(space.bytes(result.kind == kWeights
                                      ? vectors.at(0)->size
                                      : tensor_for(result, space, 0).numbers.size));
    }
  }
  std::vector<Value> outputs(bytes.size());
  detail::add_op(space, [&]() -> const TracedOp& { return op; }, inputs, bytes, outputs);
  std::vector<Handle> handles;
  for (const Function::Result& result : function.results) {
    const Value& value = outputs[handles.size()];
    if (result.kind == kNumber) {
      handles.emplace_back(LazyNumber(value));
    } else if (result.kind == kTensor) {
      handles.emplace_back(Tensor::from(value, tensor_for(result, space, 0).form, space));
    } else {
      const Weights& first = *vectors.front();
      for (const Weights* other : vectors) detail::require_size(*other, first.size);
      if (result.shape != Sizes{first.layout().trainable})
        throw std::invalid_argument(
            "a function must give weights as one flat tensor of their length");
      handles.emplace_back(
          detail::with_statistics_of_inputs({value, first.size, &space, first.lineage}, vectors));
    }
  }
  return handles;
}

PassFlops flops_of(const Objective& objective, const ModelSpace& space, bool is_training) {
  auto& known = detail::FunctionCache::of(space).flops;
  const std::tuple key{objective.function, objective.task_loss.function, is_training};
  if (const auto found = known.find(key); found != known.end()) return found->second;
  return known[key] = link(published_function(objective.function), *space.architecture,
                           space.data->task, objective.task_loss, is_training)
                          .flops;
}

}  // namespace starling
