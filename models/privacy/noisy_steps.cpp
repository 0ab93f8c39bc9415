#include "models/privacy/accountant.h"

#include <algorithm>
#include <cmath>

#include "models/ops/functions.h"

namespace starling {
namespace {

/// A larger minibatch is summed in parts, which several threads can compute at once.
constexpr double kExamplesInAPart = 512;

}  // namespace

double sampled_share(const Batches& batches, std::int64_t examples) {
  if (batches.size == kFullBatch || batches.size >= examples) return 1;
  return static_cast<double>(batches.size) / static_cast<double>(examples);
}

Weights noisy_gradient(const Weights& model, const Examples& examples, const Batches& batches,
                       const Loss& loss, const Privacy& privacy) {
  if (examples.count == 0) throw std::invalid_argument("a gradient needs at least one example");
  const RandomKey step_key = subkey(batches.key, batches.first);
  protection::ClippedGradientsOp op{model.size, loss, privacy.clip,
                                    sampled_share(batches, examples.count)};
  op.loss.l2 = 0;
  const double expected = op.share * static_cast<double>(examples.count);
  const std::int64_t parts = std::llround(std::max(1.0, expected / kExamplesInAPart));
  OpInputs inputs{&model.value, &examples.value};
  bool has_private_input = model.value.is_private();
  if (loss.objective) {
    if (!detail::further_results(*loss.objective, *model.space, 1).empty())
      throw std::invalid_argument(
          "under privacy for examples, a loss can give nothing else, since that would have no "
          "noise");
    loss.objective->add_handles_to(inputs);
    has_private_input = has_private_input ||
                        std::ranges::any_of(loss.objective->handles.values, &Value::is_private);
  }
  std::vector<Term> terms;
  for (std::int64_t part = 0; part < parts; ++part) {
    op.key = subkey(step_key, part);
    op.first = op.end;
    op.end = examples.count * (part + 1) / parts;
    terms.push_back({1 / expected, detail::add_weights_op(*model.space, model.size, op, inputs)});
  }
  if (loss.l2 != 0) terms.push_back({loss.l2, model});
  Weights noisy = add_full_precision_noise(combine(terms), privacy.noise * privacy.clip / expected,
                                           subkey(step_key, -1));
  // The noise covers the examples, but not what may have leaked into the model before.
  noisy.value = detail::marked(noisy.value, has_private_input);
  noisy.lineage = model.lineage.of_its_gradient();
  return noisy;
}

Weights train_with_noise(Optimizer& optimizer, Weights model, const Examples& examples,
                         const Batches& batches, const Loss& loss, const Privacy& privacy,
                         double gain, const Correction& correction) {
  for (Batches batch = batches; batch.first < batches.first + batches.count; ++batch.first) {
    const Weights gradient = noisy_gradient(model, examples, batch, loss, privacy);
    model = optimizer.apply(model, correction.applied_to(gradient, model), gain);
  }
  return model;
}

ExampleIds poisson_sample(const protection::ClippedGradientsOp& op, const ExampleIds& examples) {
  Random random(op.key);
  // The gaps between those that are taken are geometric, so the cost follows the sample's size.
  const auto gap = [&] {
    return op.share < 1 ? std::floor(std::log1p(-random.uniform()) / std::log1p(-op.share)) : 0;
  };
  ExampleIds sample;
  std::int64_t place = op.first;
  while (true) {
    const double skipped = gap();
    if (skipped >= static_cast<double>(op.end - place)) return sample;
    place += static_cast<std::int64_t>(skipped);
    sample.push_back(examples.at(place++));
  }
}

}  // namespace starling
