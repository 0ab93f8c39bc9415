#include "models/backend/torch/interpreter/graph_runner.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include "models/training/training.h"

namespace starling {
namespace {

/// As [models, ...], without a copy.
at::Tensor part_of(const at::Tensor& weights, const Block& block) {
  Sizes sizes = block.shape;
  sizes.insert(sizes.begin(), weights.size(0));
  return weights.narrow(1, block.offset, block.count()).view(sizes);
}

}  // namespace

GraphRunner::Mode::Mode(const Program& program, const Layout& layout,
                        const at::TensorOptions& options, const SharedTensors& shared,
                        bool is_tuned)
    : interpreter(program, options,
                  is_tuned ? lower(program, layout) : std::vector<LoweredNodes>()),
      shared_values(program.example_shapes.size()),
      frozen_numbers(shared_values.size()) {
  std::set<int> read(program.outputs.begin(), program.outputs.end());
  for (const GraphNode* node : interpreter.untuned_nodes()) {
    for (const int value : node->values_read()) read.insert(value);
  }
  std::map<std::string, int> values;
  for (const auto& [value, name] : program.tensors) {
    if (read.contains(value)) values[name] = value;
    const auto found = shared.find(name);
    if (found == shared.end()) continue;
    shared_values[value] = found->second;
    frozen_numbers[value] = found->second.const_data_ptr();
  }
  for (const Block& block : layout.blocks)
    value_of_block.push_back(values.contains(block.name) ? values.at(block.name) : -1);
}

GraphRunner::GraphRunner(const Layout& layout, const at::TensorOptions& options, bool is_tuned)
    : layout_(&layout),
      is_tuned_(is_tuned),
      shared_(layout.module_state ? shared_tensors(*layout.module_state, options)
                                  : std::make_shared<const SharedTensors>()),
      training_(layout.graph->training, layout, options, *shared_, is_tuned),
      evaluation_(layout.graph->evaluation, layout, options, *shared_, is_tuned) {
  if (!layout.graph->stages) return;
  first_stage_.emplace(layout.graph->stages->first, layout, options, *shared_, is_tuned);
  last_stage_.emplace(layout.graph->stages->last, layout, options, *shared_, false);
}

GraphRunner::Inputs GraphRunner::shaped(const std::vector<at::Tensor>& given) const {
  return {given.front().size(0), [this, &given](const GraphPass& pass, std::size_t place) {
            return c10::IValue(shaped_input(pass, given[place], place));
          }};
}

at::Tensor GraphRunner::shaped_input(const GraphPass& pass, const at::Tensor& given,
                                     std::size_t place) const {
  const GraphInput& input = layout_->graph->inputs[place];
  const at::ScalarType type =
      scalar_type_of(input.scalar_type, pass.tensor_options().dtype().toScalarType());
  Sizes sizes = input.shape;
  sizes.insert(sizes.begin(), given.size(0));
  // Where all the models have the same examples, a frozen part of the graph is computed once.
  const bool is_shared = given.size(1) == 1 || given.stride(1) == 0;
  return (is_shared ? given.select(1, 0) : pass.hide_models(given, 1)).reshape(sizes).to(type);
}

GraphRunner::Forward GraphRunner::forward(const Mode& mode, const TunedNodes::Numbers& numbers,
                                          const Inputs& inputs, const PassOptions& options) const {
  const Program& program = mode.interpreter.program();
  Forward result{.blocks = std::vector<at::Tensor>(layout_->blocks.size()),
                 .workspace = mode.interpreter.borrow_workspace()};
  // Leaves are made first, since that cannot be done under vmap.
  for (std::size_t i = 0; i < layout_->blocks.size(); ++i) {
    if (mode.value_of_block[i] < 0) continue;
    const Block& block = layout_->blocks[i];
    result.blocks[i] = part_of(numbers.weights, block).detach();
    if (c10::GradMode::is_enabled() && block.offset < layout_->trainable)
      result.blocks[i].requires_grad_();
  }

  GraphPass pass(options, numbers.weights, inputs.examples, is_tuned_);
  std::vector<c10::IValue> values = mode.shared_values;
  for (std::size_t i = 0; i < layout_->blocks.size(); ++i) {
    if (mode.value_of_block[i] < 0) continue;
    c10::IValue& value = values[mode.value_of_block[i]];
    const at::Tensor own = pass.hide_models(result.blocks[i]);
    // An integer buffer that travels is also among the shared tensors, which give its type.
    value = value.isTensor() ? own.round().to(value.toTensor().dtype()) : own;
  }
  for (const int value : program.overwritten_tensors)
    values[value] = values[value].toTensor().clone();
  for (std::size_t i = 0; i < program.inputs.size(); ++i)
    values[program.inputs[i]] = inputs.at(pass, i);

  mode.interpreter.run(pass, values, *result.workspace, numbers);

  for (const int value : program.outputs)
    result.outputs.push_back(pass.show_models(values[value].toTensor()));
  for (std::size_t i = 0; i < layout_->blocks.size(); ++i) {
    const int value = mode.value_of_block[i];
    if (layout_->blocks[i].offset < layout_->trainable) continue;
    if (program.overwritten_tensors.contains(value)) {
      result.blocks[i] = (result.blocks[i] - pass.show_models(values[value].toTensor().detach())) /
                         kStatisticsRate;
    } else {
      result.blocks[i] = pass.statistics_gaps[value];
    }
  }
  return result;
}

GraphRunner::Outputs GraphRunner::outputs(const at::Tensor& weights,
                                          const std::vector<at::Tensor>& inputs,
                                          const PassOptions& options) const {
  const Mode& mode = options.is_training ? training_ : evaluation_;
  return forward(mode, {weights, mode.frozen_numbers}, shaped(inputs), options).outputs;
}

GraphRunner::Outputs GraphRunner::first_stage(const at::Tensor& weights,
                                              const std::vector<at::Tensor>& inputs,
                                              const PassOptions& options) const {
  return forward(*first_stage_, {weights, first_stage_->frozen_numbers}, shaped(inputs), options)
      .outputs;
}

GraphRunner::Outputs GraphRunner::last_stage(const at::Tensor& weights, const Pool& pool,
                                             std::int64_t examples,
                                             const PassOptions& options) const {
  const std::vector<c10::IValue> pooled = pool.values();
  const auto input = [&](const GraphPass& pass, std::size_t place) {
    const c10::IValue& value = pooled[place];
    return value.isTensor() ? c10::IValue(pass.hide_models(value.toTensor())) : value;
  };
  return forward(*last_stage_, {weights, last_stage_->frozen_numbers}, {examples, input}, options)
      .outputs;
}

at::Tensor GraphRunner::gradient(const at::Tensor& weights, const std::vector<at::Tensor>& inputs,
                                 const PassOptions& options,
                                 const std::function<at::Tensor(const Outputs&)>& loss) const {
  TunedNodes::Numbers numbers{weights, training_.frozen_numbers};
  std::vector<at::Tensor> leaves;
  if (training_.interpreter.has_tuned_nodes()) {
    numbers.gradient = at::zeros_like(weights);
    numbers.anchor = leaves.emplace_back(at::empty({0}, weights.options()).requires_grad_());
  }
  Forward made;
  {
    const c10::AutoGradMode recording(true);
    made = forward(training_, numbers, shaped(inputs), options);
    std::vector<at::Tensor*> trained;
    for (at::Tensor& block : made.blocks) {
      if (!block.defined() || !block.requires_grad()) continue;
      trained.push_back(&block);
      leaves.push_back(block);
    }
    const std::vector<at::Tensor> gradients = torch::autograd::grad(
        {loss(made.outputs)}, leaves, {}, false, false, /*allow_unused=*/true);
    for (std::size_t i = 0; i < trained.size(); ++i)
      *trained[i] = gradients[gradients.size() - trained.size() + i];
  }

  const std::int64_t models = weights.size(0);
  for (std::size_t i = 0; i < made.blocks.size(); ++i) {
    at::Tensor& part = made.blocks[i];
    const Block& block = layout_->blocks[i];
    if (part.defined() && part.is_sparse()) part = part.to_dense();
    if (numbers.gradient.defined()) {
      if (part.defined()) part_of(numbers.gradient, block).add_(part);
    } else {
      part = part.defined() ? part.reshape({models, -1})
                            : at::zeros({models, block.count()}, weights.options());
    }
  }
  return numbers.gradient.defined() ? numbers.gradient : at::cat(made.blocks, 1);
}

}  // namespace starling
