#include "models/backend/torch/import/module_probe.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include "models/backend/torch/import/exported_model.h"
#include "models/backend/torch/interpreter/graph_runner.h"
#include "models/backend/torch/runtime/runtime.h"
#include "models/training/training.h"
#include "sim/io/strings.h"

namespace starling {

ModuleProbe::ModuleProbe(const ArchiveFiles& files, bool is_double)
    : layout_(layout_as_exported(files)), is_double_(is_double) {
  layout_.start = nullptr;
}

std::vector<std::string> ModuleProbe::names() const {
  std::vector<std::string> names;
  for (const Block& block : layout_.blocks) names.push_back(block.name);
  return names;
}

bool ModuleProbe::has_tuned_path(bool is_training) const {
  const Program& program = is_training ? layout_.graph->training : layout_.graph->evaluation;
  const std::vector<LoweredNodes> lowered = lower(program, layout_);
  const auto drops = [](const LoweredNodes& nodes) {
    return std::ranges::count(nodes.chain.layers, Layer::Kind::kDropout, &ChainLayer::kind) > 0;
  };
  return !lowered.empty() && std::ranges::none_of(lowered, drops);
}

std::vector<std::vector<double>> ModuleProbe::run(const Pass& pass) const {
  const at::TensorOptions type(is_double_ ? at::kDouble : at::kFloat);
  if (pass.vector.size() != layout_.count * type.dtype().itemsize())
    throw std::invalid_argument("one of its tensors changes its size");
  const c10::NoGradGuard no_graph;
  const at::Tensor weights = at::from_blob(pass.vector.data(), {1, layout_.count}, type);
  std::vector<at::Tensor> inputs;
  for (const std::span<const double> input : pass.inputs) {
    const std::vector<double> numbers(input.begin(), input.end());
    inputs.push_back(Runtime::upload_to(at::kCPU, numbers, type.dtype().toScalarType())
                         .view({pass.examples, 1, -1}));
  }

  std::vector<std::vector<double>> results;
  const auto keep = [&](const GraphRunner::Outputs& outputs) {
    for (const at::Tensor& output : outputs) results.push_back(Runtime::to_host(output.detach()));
  };
  const PassOptions options{.is_training = pass.is_training, .has_fixed_draws = true};
  try {
    const GraphRunner runner(layout_, type, pass.is_tuned);
    if (!pass.is_training) {
      keep(runner.outputs(weights, inputs, options));
      return results;
    }
    const at::Tensor vector =
        runner.gradient(weights, inputs, options, [&](const GraphRunner::Outputs& outputs) {
          keep(outputs);
          const at::Tensor main = outputs.at(pass.main_output).reshape(-1);
          if (!main.requires_grad())
            throw std::invalid_argument("its output depends on no trained parameter");
          return (main * at::arange(main.numel(), at::kDouble).square().cos()).sum();
        });
    vector.slice(1, layout_.trainable)
        .mul_(-kStatisticsRate)
        .add_(weights.slice(1, layout_.trainable));
    weights.copy_(vector);
  } catch (const NodeError& error) {
    throw std::invalid_argument(error.what());
  } catch (const c10::Error& error) {
    throw std::invalid_argument(text("its gradient cannot be computed: {}",
                                     split(error.what_without_backtrace(), '\n').front()));
  }
  return results;
}

}  // namespace starling
