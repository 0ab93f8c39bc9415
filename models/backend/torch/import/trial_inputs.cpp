#include "models/backend/torch/import/trials.h"

#include <ATen/ATen.h>
#include "models/backend/torch/import/module_probe.h"
#include "models/backend/torch/runtime/device_examples.h"
#include "models/backend/torch/runtime/process_settings.h"
#include "models/scoring/scores.h"
#include "models/spec/model_graph.h"

namespace starling {
namespace {

ExampleRows stored_rows(const Split& split) {
  const auto* pixels = split.pixels.data();
  const at::Tensor stored =
      split.pixels.empty()
          ? at::from_blob(const_cast<float*>(split.numbers.data()), {std::ssize(split.numbers)})
          : at::from_blob(const_cast<std::uint8_t*>(pixels), {std::ssize(split.pixels)}, at::kByte);
  return {stored, split, !split.windows.starts.empty()};
}

/// Equal or absent targets would hide what a module's own loss does with them, so each example has
/// some, and others than the one before, as far as the data allows.
at::Tensor trial_examples(const Dataset& data) {
  const at::Tensor first_ones = at::arange(kTrialExamples).remainder(data.train.size());
  if (data.task != TaskKind::kCustom) return first_ones;
  std::span<const float> before;
  std::int64_t found = 0;
  for (ExampleId example = 0; example < data.train.size() && found < kTrialExamples; ++example) {
    const std::span<const float> targets = targets_of(data, data.train, example);
    if (std::ranges::equal(targets, before) || counted_targets(targets) == 0) continue;
    first_ones[found++].fill_(example);
    before = targets;
  }
  return first_ones;
}

}  // namespace

std::vector<at::Tensor> trial_inputs(const ModelGraph& graph, const Dataset& data) {
  const at::Tensor chosen = trial_examples(data);
  const ExampleRows train = stored_rows(data.train);
  at::Tensor features = train.of(chosen).to(at::kFloat);
  if (graph.inputs.front().is_integer()) {
    const ExampleRows test = stored_rows(data.test);
    features[0] = at::maximum(train.all().amax(0), test.all().amax(0));
    features[1] = at::minimum(train.all().amin(0), test.all().amin(0));
  } else {
    features =
        (at::arange(features.numel(), at::kFloat).square().sin() + 1).view(features.sizes()) / 2;
  }
  std::vector<at::Tensor> inputs{features.unsqueeze(1)};
  if (data.task == TaskKind::kCustom) {
    const at::Tensor stored = at::from_blob(const_cast<float*>(data.train.targets.data()),
                                            {std::ssize(data.train.targets)});
    const ExampleRows targets(stored, data.train, data.train.windows.have_targets);
    inputs.push_back(targets.of(chosen).unsqueeze(1));
  }
  return inputs;
}

std::vector<at::Tensor> first_examples(const std::vector<at::Tensor>& inputs, std::int64_t count) {
  std::vector<at::Tensor> few;
  for (const at::Tensor& input : inputs) few.push_back(input.narrow(0, 0, count).clone());
  return few;
}

at::Tensor trial_weights(const Layout& layout) {
  const at::Tensor weights = Runtime::upload_to(at::kCPU, *layout.start, at::kFloat).unsqueeze(0);
  weights.narrow(1, 0, layout.trainable)
      .add_(at::arange(layout.trainable, at::kFloat).sin_(), 0.01);
  return weights;
}

TrialRows trial_rows(const Dataset& data) {
  prepare_thread();
  const std::vector<double> chosen = Runtime::to_host(trial_examples(data));
  const ExampleIds examples(chosen.begin(), chosen.end());
  const Runtime runtime(ComputeSettings{.device = "cpu"});
  const DeviceExamples::Chunk chunk =
      DeviceExamples(runtime, data, data.train).for_evaluation({examples}, {0, kTrialExamples});
  return {Runtime::to_host(chunk.features),
          chunk.targets.defined() ? Runtime::to_host(chunk.targets) : std::vector<double>()};
}

}  // namespace starling
