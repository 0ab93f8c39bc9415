#include "models/backend/torch/import/module_probe.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include "models/backend/torch/import/exported_model.h"
#include "models/backend/torch/interpreter/graph_runner.h"
#include "models/backend/torch/runtime/runtime.h"
#include "models/training/training.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Gives the outputs and then, in training, the gradient. That is undefined in a trace.
std::vector<at::Tensor> probe_pass(const GraphRunner& runner, const ModuleProbe::Pass& pass,
                                   const at::Tensor& weights,
                                   const std::vector<at::Tensor>& inputs) {
  const PassOptions options{.is_training = pass.is_training, .has_fixed_draws = true};
  if (!pass.is_training) return runner.outputs(weights, inputs, options);
  std::vector<at::Tensor> made;
  const at::Tensor gradient =
      runner.gradient(weights, inputs, options, [&](const GraphRunner::Outputs& outputs) {
        made = outputs;
        const at::Tensor main = outputs.at(pass.main_output).reshape(-1);
        if (!main.requires_grad())
          throw std::invalid_argument("its output depends on no trained parameter");
        return (main * at::arange(main.numel(), at::kDouble).square().cos().to(main.dtype())).sum();
      });
  if (gradient.defined()) made.push_back(gradient);
  return made;
}

/// The same by a compiled pass. There are none if it cannot be compiled.
std::vector<at::Tensor> compiled_probe_pass(const GraphRunner& runner, const Program& program,
                                            const ModuleProbe::Pass& pass,
                                            const at::Tensor& weights,
                                            const std::vector<at::Tensor>& inputs) {
  std::vector<const void*> regions{nullptr, weights.const_data_ptr()};
  const auto compiled = compile_program(
      program, weights.scalar_type(), static_cast<int>(regions.size() + inputs.size()),
      [&](compiler::Recorder& recorder) {
        std::vector<at::Tensor> hollow;
        for (const at::Tensor& input : inputs) {
          hollow.push_back(
              recorder.input(static_cast<int>(regions.size()), input.sizes(), recorder.type()));
          regions.push_back(input.const_data_ptr());
        }
        return compiler::CompiledPass::Traced{probe_pass(
            runner, pass, recorder.input(compiler::kWeights, weights.sizes(), recorder.type()),
            hollow)};
      });
  if (!compiled->obstacle().empty()) return {};
  const at::Tensor gradient = at::empty_like(weights);
  std::vector<at::Tensor> made = with_numbers(gradient, [&]<class T>(T* numbers) {
    compiler::GradientSink<T> sink(cpu_kernels<T>());
    sink.blend_into({numbers}, {numbers});
    compiler::Frame<T> frame{.regions = regions, .sink = &sink};
    at::Tensor arena;
    compiled->run(frame, arena);
    return compiled->results(frame);
  });
  if (pass.is_training) made.push_back(gradient);
  return made;
}

}  // namespace

ModuleProbe::ModuleProbe(const ArchiveFiles& files, bool is_double)
    : layout_(layout_as_exported(files)), is_double_(is_double) {
  layout_.start = nullptr;
}

std::vector<std::string> ModuleProbe::names() const {
  std::vector<std::string> names;
  for (const Block& block : layout_.blocks) names.push_back(block.name);
  return names;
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
  try {
    const GraphRunner runner(layout_, type);
    std::vector<at::Tensor> made;
    if (pass.is_compiled)
      made = compiled_probe_pass(
          runner, pass.is_training ? layout_.graph->training : layout_.graph->evaluation, pass,
          weights, inputs);
    if (made.empty()) made = probe_pass(runner, pass, weights, inputs);
    for (const at::Tensor& output : std::span(made).first(made.size() - (pass.is_training ? 1 : 0)))
      results.push_back(Runtime::to_host(output.detach()));
    if (!pass.is_training) return results;
    made.back()
        .slice(1, layout_.trainable)
        .mul_(-kStatisticsRate)
        .add_(weights.slice(1, layout_.trainable));
    weights.copy_(made.back());
  } catch (const compiler::RunFailure& error) {
    throw std::invalid_argument(error.what());
  } catch (const NodeError& error) {
    throw std::invalid_argument(error.what());
  } catch (const c10::Error& error) {
    throw std::invalid_argument(text("its gradient cannot be computed: {}",
                                     split(error.what_without_backtrace(), '\n').front()));
  }
  return results;
}

}  // namespace starling
