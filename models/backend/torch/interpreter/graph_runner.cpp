#include "models/backend/torch/interpreter/graph_runner.h"

namespace starling {

GraphRunner::GraphRunner(const Layout& layout, const at::TensorOptions& options)
    : layout_(&layout),
      training_(layout.graph->training, layout, {}, options),
      evaluation_(layout.graph->evaluation, layout, {}, options) {
  if (!layout.graph->stages) return;
  const std::span<const TensorSource> none;
  first_stage_.emplace(layout.graph->stages->first, layout, none, options);
  last_stage_.emplace(layout.graph->stages->last, layout, none, options);
}

ProgramRunner::Inputs GraphRunner::shaped(const std::vector<at::Tensor>& given) const {
  return {given.front().size(0), [this, &given](const GraphPass& pass, std::size_t place) {
            return c10::IValue(shaped_input(pass, given[place], layout_->graph->inputs[place]));
          }};
}

GraphRunner::Outputs GraphRunner::last_stage(const at::Tensor& weights, const Pool& pool,
                                             std::int64_t examples,
                                             const PassOptions& options) const {
  const std::vector<c10::IValue> pooled = pool.values();
  const auto input = [&](const GraphPass& pass, std::size_t place) {
    const c10::IValue& value = pooled[place];
    return value.isTensor() ? c10::IValue(pass.hide_models(value.toTensor())) : value;
  };
  return last_stage_->outputs(weights, {examples, input}, options);
}

at::Tensor shaped_input(const GraphPass& pass, const at::Tensor& given, const GraphInput& input) {
  const at::ScalarType type =
      scalar_type_of(input.scalar_type, pass.tensor_options().dtype().toScalarType());
  Sizes sizes = input.shape;
  if (input.is_trimmed()) sizes.back() = -1;
  sizes.insert(sizes.begin(), given.size(0));
  // Where all the models have the same examples, a frozen part of the graph is computed once.
  const bool is_shared = given.size(1) == 1 || given.stride(1) == 0;
  return (is_shared ? given.select(1, 0) : pass.hide_models(given, 1)).reshape(sizes).to(type);
}

}  // namespace starling
