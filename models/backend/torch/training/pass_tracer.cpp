#include "models/backend/torch/training/pass_tracer.h"

#include <ATen/ATen.h>

#include "models/backend/cpu/compiler/clipping.h"
#include "models/backend/torch/training/task_losses.h"

namespace starling {
namespace {

/// Clipping traces a single example, and repeats that.
std::int64_t examples_traced(const PassShape& shape) {
  return shape.kind == PassShape::Kind::kClippedGradients ? 1 : shape.examples;
}

}  // namespace

DeviceExamples::Chunk PassTracer::hollow_chunk(compiler::Recorder& recorder, const PassShape& shape,
                                               Traced& traced) const {
  const Dataset& data = *problem_->data;
  const std::int64_t count = examples_traced(shape);
  if (count == 0) return {};
  DeviceExamples::Chunk chunk{
      recorder.input(kFeaturesRegion,
                     {count, 1, data.shape.channels, data.shape.height, data.shape.width},
                     recorder.type()),
      recorder.input(kLabelsRegion, {count, 1}, at::kLong)};
  if (examples_->have_targets())
    chunk.targets = recorder.input(kTargetsRegion, {count, 1, data.targets_each}, recorder.type());
  if (examples_->are_plain_pixels() && shape.kind != PassShape::Kind::kClippedGradients)
    traced.images = chunk.features;
  if (shape.length > 0) examples_->trim(chunk, shape.length);
  return chunk;
}

PassTracer::Traced PassTracer::trace_task(compiler::Recorder& recorder, const PassShape& shape,
                                          std::int64_t& places) const {
  const Dataset& data = *problem_->data;
  const Layout& layout = problem_->architecture.at(shape.size);
  const at::ScalarType type = recorder.type();
  Traced traced;
  const DeviceExamples::Chunk chunk = hollow_chunk(recorder, shape, traced);
  const at::Tensor weights = recorder.input(compiler::kWeights, {1, layout.count}, type);
  const std::vector<at::Tensor> inputs = examples_->inputs_for(*layout.graph, chunk);
  PassOptions options{
      .is_training = shape.is_training,
      .loss = {.activation_bits = shape.activation_bits, .activation_gain = shape.activation_gain}};
  if (shape.counted > 0)
    options.counted_places = recorder.input(kPlacesRegion, {shape.counted}, at::kLong);
  const GraphRunner& runner = runners_->at(shape.size, type);
  if (shape.kind == PassShape::Kind::kFirstStage) {
    traced.results = runner.first_stage(weights, inputs, options);
  } else if (shape.kind == PassShape::Kind::kRecords) {
    traced.results = {TaskLosses(data, chunk, runner.outputs(weights, inputs, options), type,
                                 options.counted_places)
                          .records()};
  } else {
    runner.gradient(weights, inputs, options, [&](std::vector<at::Tensor> outputs) {
      if (shape.masks_logits)
        outputs.front() = outputs.front() * recorder.input(kLogitMaskRegion, {data.classes}, type)
                                                .narrow(0, 0, outputs.front().size(-1));
      const TaskLosses task(data, chunk, outputs, type, options.counted_places);
      places = task.places();
      const at::Tensor total = task.losses().sum();
      return shape.kind == PassShape::Kind::kGradient
                 ? total
                 : total * recorder.input(kLossSharesRegion, {}, type);
    });
  }
  return traced;
}

PassTracer::Traced PassTracer::trace_function(compiler::Recorder& recorder, const PassShape& shape,
                                              const Loss& loss) const {
  const at::ScalarType type = recorder.type();
  const auto vector_of = [&](int region, int size) {
    return recorder.input(region, {1, problem_->architecture.at(size).count}, type);
  };
  Traced traced;
  FunctionPasses::Pass pass{.size = shape.size,
                            .loss = &loss,
                            .batch = hollow_chunk(recorder, shape, traced),
                            .weights = vector_of(compiler::kWeights, shape.size)};
  if (shape.has_places)
    pass.places = recorder.input(kPlacesRegion, {examples_traced(shape), 1}, at::kLong);
  int region = kFunctionRegions;
  FunctionInputs inputs;
  for (const int size : functions_->linked(*loss.objective, shape.is_training).function->models |
                            std::views::drop(1))
    inputs.frozen.push_back(vector_of(region++, size));
  for (const std::int64_t width : shape.widths)
    inputs.given.push_back(width < 0 ? at::Tensor() : recorder.input(region++, {1, width}, type));
  traced.results = shape.kind == PassShape::Kind::kResults
                       ? functions_->results(pass, inputs, shape.is_training)
                       : functions_->gradient(pass, inputs, {}).others;
  return traced;
}

TracedPass PassTracer::trace(const PassShape& shape, const Loss& loss) const {
  const ModelGraph& graph = *problem_->architecture.at(shape.size).graph;
  const LinkedFunction* linked =
      loss.objective ? &functions_->linked(*loss.objective, shape.is_training) : nullptr;
  const Program& program =
      linked != nullptr ? linked->program : (shape.is_training ? graph.training : graph.evaluation);
  const std::size_t regions =
      kFunctionRegions + (linked != nullptr ? linked->function->models.size() - 1 : 0) +
      std::ranges::count_if(shape.widths, [](std::int64_t width) { return width >= 0; });
  TracedPass made;
  made.compiled = compile_program(
      program, runtime_->arithmetic(), static_cast<int>(regions),
      [&](compiler::Recorder& recorder) {
        Traced traced = linked != nullptr ? trace_function(recorder, shape, loss)
                                          : trace_task(recorder, shape, made.places);
        if (shape.kind != PassShape::Kind::kClippedGradients) return traced;
        constexpr std::array<int, 5> kOfEachExample{kFeaturesRegion, kLabelsRegion, kTargetsRegion,
                                                    kPlacesRegion, kLossSharesRegion};
        compiler::clip_each_example(recorder.graph, shape.examples, kOfEachExample,
                                    recorder.graph.given(kLimitRegion, {}));
        return Traced();
      });
  return made;
}

}  // namespace starling
