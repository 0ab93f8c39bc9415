#pragma once

#include "models/ops/optimizer.h"
#include "models/privacy/privacy.h"

// DP-SGD (Abadi et al., CCS 2016). Each minibatch is a Poisson sample whose expected size is that
// of the Batches, and its gradient is (Σ clipped gradients + noise) / that size.

namespace starling {

/// The chance that an example is in one minibatch.
double sampled_share(const Batches& batches, std::int64_t examples);

/// As gradient(), on the first of the batches.
Weights noisy_gradient(const Weights& model, const Examples& examples, const Batches& batches,
                       const Loss& loss, const Privacy& privacy);

/// As Optimizer::train().
Weights train_with_noise(Optimizer& optimizer, Weights model, const Examples& examples,
                         const Batches& batches, const Loss& loss, const Privacy& privacy,
                         double gain, const Correction& correction);

/// The examples that the op takes, of all those that it was given.
ExampleIds poisson_sample(const protection::ClippedGradientsOp& op, const ExampleIds& examples);

}  // namespace starling
