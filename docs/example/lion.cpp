// An optimizer: Lion (Chen et al., Symbolic discovery of optimization algorithms, NeurIPS 2023).
#include "experiments/plugin.h"
#include "models/torch/extension.h"

using namespace starling;

namespace {

struct Lion {
  static constexpr int kStateVectors = 1;
  double beta1 = 0;
  double beta2 = 0;

  static double moment_scale() { return 1; }
  at::Tensor operator()(const OptimizerStep& step) const {
    const at::Tensor& momentum = step.state[0];
    at::Tensor direction = momentum.lerp(step.gradient, 1 - beta1).sign();
    momentum.lerp_(step.gradient, 1 - beta2);
    return direction;
  }
};

}  // namespace

void add_lion(Catalog& catalog) {
  add_optimizer(catalog.optimizers,
                {.name = "lion",
                 .summary = "Steps by the sign of a mean of the gradients.",
                 .parameters = {{"beta1", Type::kNumber, "0.9", "For the step.", kBelowOne},
                                {"beta2", Type::kNumber, "0.99", "For the state.", kBelowOne}}},
                /*lr=*/1e-4, [](const Settings& settings) {
                  return Lion{settings.number("beta1"), settings.number("beta2")};
                });
}

STARLING_PLUGIN(add_lion)
