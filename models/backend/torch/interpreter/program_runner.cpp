#include "models/backend/torch/interpreter/program_runner.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <set>

namespace starling {

at::Tensor part_of(const at::Tensor& weights, const Block& block) {
  Sizes sizes = block.shape;
  sizes.insert(sizes.begin(), weights.size(0));
  return weights.narrow(1, block.offset, block.count()).view(sizes);
}

ProgramRunner::ProgramRunner(const Program& program, const Layout& layout,
                             std::span<const TensorSource> others, const at::TensorOptions& options,
                             bool is_tuned)
    : layout_(&layout),
      is_tuned_(is_tuned),
      interpreter_(program, options,
                   is_tuned ? lower(program, layout) : std::vector<LoweredNodes>()),
      shared_values_(program.example_shapes.size()),
      shared_numbers_(shared_values_.size()) {
  bind({"", &layout, layout.module_state.get()}, options);
  for (const TensorSource& source : others) bind(source, options);
}

void ProgramRunner::bind(const TensorSource& source, const at::TensorOptions& options) {
  const Program& program = interpreter_.program();
  std::map<std::string, int> values;
  for (const auto& [value, name] : program.tensors) values[name] = value;
  const auto value_of = [&](const std::string& name) {
    const auto found = values.find(source.prefix + name);
    return found == values.end() ? -1 : found->second;
  };
  if (source.state != nullptr) {
    for (const auto& [name, tensor] :
         *shared_.emplace_back(shared_tensors(*source.state, options))) {
      const int value = value_of(name);
      if (value < 0) continue;
      shared_values_[value] = tensor;
      shared_numbers_[value] = tensor.const_data_ptr();
    }
  }
  if (source.layout == nullptr) return;
  std::set<int> untuned(program.outputs.begin(), program.outputs.end());
  for (const GraphNode* node : interpreter_.untuned_nodes()) {
    for (const int value : node->values_read()) untuned.insert(value);
  }
  Vector& vector = vectors_.emplace_back(source.layout);
  for (const Block& block : source.layout->blocks) {
    const int value = vector.values.emplace_back(value_of(block.name));
    vector.untuned_values.push_back(untuned.contains(value) ? value : -1);
  }
}

std::vector<const void*> ProgramRunner::frozen_numbers(const Inputs& inputs) const {
  if (!interpreter_.has_tuned_nodes()) return {};
  std::vector<const void*> numbers = shared_numbers_;
  for (std::size_t model = 0; model < inputs.frozen.size(); ++model) {
    const Vector& vector = vectors_.at(model + 1);
    const at::Tensor& given = inputs.frozen[model];
    for (std::size_t i = 0; i < vector.values.size(); ++i) {
      if (vector.values[i] < 0) continue;
      numbers[vector.values[i]] = static_cast<const char*>(given.const_data_ptr()) +
                                  (vector.layout->blocks[i].offset * given.element_size());
    }
  }
  return numbers;
}

ProgramRunner::Forward ProgramRunner::forward(const TunedNodes::Numbers& numbers,
                                              const Inputs& inputs,
                                              const PassOptions& options) const {
  const Program& program = interpreter_.program();
  const std::vector<int>& own_values = vectors_.front().untuned_values;
  Forward result{.blocks = std::vector<at::Tensor>(layout_->blocks.size()),
                 .workspace = interpreter_.borrow_workspace()};
  // Leaves are made first, since that cannot be done under vmap.
  for (std::size_t i = 0; i < own_values.size(); ++i) {
    if (own_values[i] < 0) continue;
    if (!inputs.blocks.empty()) {
      result.blocks[i] = inputs.blocks.at(i).unsqueeze(0);
      continue;
    }
    const Block& block = layout_->blocks[i];
    result.blocks[i] = part_of(numbers.weights, block).detach();
    if (c10::GradMode::is_enabled() && block.offset < layout_->trainable)
      result.blocks[i].requires_grad_();
  }
  GraphPass pass(options, numbers.weights, inputs.examples, is_tuned_);
  std::vector<c10::IValue> values = shared_values_;
  for (std::size_t model = 0; model < vectors_.size(); ++model) {
    const Vector& vector = vectors_[model];
    for (std::size_t i = 0; i < vector.values.size(); ++i) {
      if (vector.untuned_values[i] < 0) continue;
      c10::IValue& value = values[vector.values[i]];
      const at::Tensor own = pass.hide_models(
          model == 0 ? result.blocks[i]
                     : part_of(inputs.frozen.at(model - 1), vector.layout->blocks[i]));
      // An integer buffer that travels is also among the shared tensors, which give its type.
      value = value.isTensor() ? own.round().to(value.toTensor().dtype()) : own;
    }
  }
  for (const int value : program.overwritten_tensors)
    values[value] = values[value].toTensor().clone();
  for (std::size_t i = 0; i < program.inputs.size(); ++i)
    values[program.inputs[i]] = inputs.at(pass, i);
  interpreter_.run(pass, values, *result.workspace, numbers);
  for (const int value : program.outputs)
    result.outputs.push_back(pass.show_models(values[value].toTensor()));
  for (std::size_t i = 0; i < own_values.size(); ++i) {
    const int value = own_values[i];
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

ProgramRunner::Outputs ProgramRunner::outputs(const at::Tensor& weights, const Inputs& inputs,
                                              const PassOptions& options) const {
  const std::vector<const void*> frozen = frozen_numbers(inputs);
  TunedNodes::Numbers numbers{weights, frozen};
  // A tuned batch norm that learns needs somewhere to leave its statistics.
  if (options.is_training && layout_->has_statistics()) numbers.gradient = at::zeros_like(weights);
  const Forward made = forward(numbers, inputs, options);
  for (std::size_t i = 0; options.is_training && i < inputs.blocks.size(); ++i) {
    if (layout_->blocks[i].offset >= layout_->trainable && made.blocks[i].defined())
      inputs.blocks[i].variable_data().sub_(made.blocks[i].detach().view_as(inputs.blocks[i]),
                                            kStatisticsRate);
  }
  return made.outputs;
}

ProgramRunner::Differentiated ProgramRunner::gradient(const at::Tensor& weights,
                                                      const Inputs& inputs,
                                                      const PassOptions& options,
                                                      const LossOf& loss) const {
  const std::vector<const void*> frozen = frozen_numbers(inputs);
  TunedNodes::Numbers numbers{weights, frozen};
  std::vector<at::Tensor> leaves = inputs.leaves;
  if (interpreter_.has_tuned_nodes()) {
    numbers.gradient = at::zeros_like(weights);
    numbers.anchor = leaves.emplace_back(at::empty({0}, weights.options()).requires_grad_());
  }
  Differentiated result;
  Forward made;
  {
    const c10::AutoGradMode recording(true);
    made = forward(numbers, inputs, options);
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
    for (std::size_t i = 0; i < inputs.leaves.size(); ++i)
      result.of_leaves.push_back(gradients[i].defined() ? gradients[i] : at::zeros_like(leaves[i]));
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
  result.gradient = numbers.gradient.defined() ? numbers.gradient : at::cat(made.blocks, 1);
  result.outputs = std::move(made.outputs);
  return result;
}

}  // namespace starling
