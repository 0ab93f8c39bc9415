#include "models/backend/torch/interpreter/program_runner.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <set>

namespace starling {
namespace {

/// What is made of large frozen weights must not become a constant of each compiled pass.
void share_with(compiler::Recorder& recorder, std::span<c10::IValue> values) {
  for (c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().is_floating_point())
      value = recorder.share(value.toTensor());
  }
}

}  // namespace

std::unique_ptr<const compiler::CompiledPass> compile_program(
    const Program& program, at::ScalarType type, int given_regions,
    const std::function<compiler::CompiledPass::Traced(compiler::Recorder&)>& trace) {
  const bool minds_strides = !program.writes_in_place.empty() ||
                             std::ranges::any_of(program.nodes, [](const GraphNode& node) {
                               return node.op.find("stride") != std::string::npos;
                             });
  return std::make_unique<const compiler::CompiledPass>(
      type, given_regions, minds_strides, [&](compiler::Recorder& recorder) {
        if (const std::string why = program.why_eager(); !why.empty())
          throw compiler::Untraceable(why);
        try {
          return trace(recorder);
        } catch (const NodeError& error) {
          throw compiler::Untraceable(error.what());
        }
      });
}

at::Tensor part_of(const at::Tensor& weights, const Block& block) {
  Sizes sizes = block.shape;
  sizes.insert(sizes.begin(), weights.size(0));
  return weights.narrow(1, block.offset, block.count()).view(sizes);
}

ProgramRunner::ProgramRunner(const Program& program, const Layout& layout,
                             std::span<const TensorSource> others, const at::TensorOptions& options)
    : layout_(&layout),
      interpreter_(program, options),
      shared_values_(program.example_shapes.size()) {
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
      if (value >= 0) shared_values_[value] = tensor;
    }
  }
  if (source.layout == nullptr) return;
  std::set<int> read(program.outputs.begin(), program.outputs.end());
  for (const GraphNode& node : program.nodes)
    std::ranges::copy(node.values_read(), std::inserter(read, read.end()));
  Vector& vector = vectors_.emplace_back(source.layout);
  for (const Block& block : source.layout->blocks) {
    const int value = value_of(block.name);
    vector.values.push_back(read.contains(value) ? value : -1);
  }
}

ProgramRunner::Forward ProgramRunner::forward(const at::Tensor& weights, const Inputs& inputs,
                                              const PassOptions& options) const {
  const Program& program = interpreter_.program();
  const std::vector<int>& own_values = vectors_.front().values;
  Forward result{.blocks = std::vector<at::Tensor>(layout_->blocks.size())};
  // Leaves are made first, since that cannot be done under vmap.
  for (std::size_t i = 0; i < own_values.size(); ++i) {
    if (own_values[i] < 0) continue;
    if (!inputs.blocks.empty()) {
      result.blocks[i] = inputs.blocks.at(i).unsqueeze(0);
      continue;
    }
    const Block& block = layout_->blocks[i];
    result.blocks[i] = part_of(weights, block).detach();
    if (c10::GradMode::is_enabled() && block.offset < layout_->trainable)
      result.blocks[i].requires_grad_();
  }
  GraphPass pass(options, weights, inputs.examples);
  std::vector<c10::IValue> values = shared_values_;
  if (pass.recorder() != nullptr) share_with(*pass.recorder(), values);
  for (std::size_t model = 0; model < vectors_.size(); ++model) {
    const Vector& vector = vectors_[model];
    for (std::size_t i = 0; i < vector.values.size(); ++i) {
      if (vector.values[i] < 0) continue;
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
  interpreter_.run(pass, values);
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
  const Forward made = forward(weights, inputs, options);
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
  std::vector<at::Tensor> leaves = inputs.leaves;
  Differentiated result;
  Forward made;
  {
    const c10::AutoGradMode recording(true);
    made = forward(weights, inputs, options);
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
  compiler::Recorder* const recorder = compiler::Recorder::active();
  for (std::size_t i = 0; i < made.blocks.size(); ++i) {
    at::Tensor& part = made.blocks[i];
    const Block& block = layout_->blocks[i];
    if (recorder == nullptr) {
      if (part.defined() && part.is_sparse()) part = part.to_dense();
      part = part.defined() ? part.reshape({models, -1})
                            : at::zeros({models, block.count()}, weights.options());
    } else if (block.count() > 0) {
      compiler::sink(
          part.defined() ? recorder->read(part) : recorder->graph.literal(0, {block.count()}),
          block.offset, block.offset >= layout_->trainable);
    }
  }
  if (recorder == nullptr) result.gradient = at::cat(made.blocks, 1);
  result.outputs = std::move(made.outputs);
  return result;
}

}  // namespace starling
