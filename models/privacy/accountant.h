#pragma once

#include <map>
#include <set>
#include <vector>

#include "models/ops/optimizer.h"
#include "models/privacy/loss_distribution.h"
#include "models/privacy/privacy.h"

// DP-SGD (Abadi et al., CCS 2016). Each minibatch is a Poisson sample whose expected size is that
// of the Batches, and its gradient is (Σ clipped gradients + noise) / that size.

namespace starling {

/// How a config wants its privacy worked out.
struct Accounting {
  enum class Method : std::uint8_t {
    kLossDistribution,
    kRenyi,  ///< Mironov, Talwar and Zhang, 2019, with the conversion of Balle et al., 2020.
  };

  Method method = Method::kLossDistribution;
  double delta = 0;
};

/// Gives the ε of Gaussian sums over Poisson samples, at one noise multiplier.
class Accountant {
 public:
  Accountant(const Accounting& accounting, double noise) : accounting_(accounting), noise_(noise) {}

  /// It is infinite without noise.
  double epsilon(const NoisySums& sums);
  /// Of several devices' sums, those with the largest ε. With none, their count is 0.
  NoisySums most_revealing(const std::set<NoisySums>& all);

 private:
  double renyi_epsilon(const NoisySums& sums);

  Accounting accounting_;
  double noise_;
  /// Both are by share.
  std::map<double, std::vector<double>> divergences_;
  std::map<double, LossDistribution> distributions_;
};

/// No calibration gets down to this ε. Rényi accounting has such a floor, since its orders end.
double epsilon_floor(const Accounting& accounting);

/// The least noise multiplier, to a part in 100,000, at which none of them exceeds `epsilon`. It
/// throws a std::invalid_argument if no noise is enough.
double calibrate_noise(const Accounting& accounting, const std::set<NoisySums>& all,
                       double epsilon);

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
