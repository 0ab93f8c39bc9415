#include <ATen/CPUGeneratorImpl.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adam.h>
#include <torch/optim/sgd.h>

#include <torch/optim/adamw.h>
#include <torch/optim/schedulers/step_lr.h>
#include "models/backend/torch/runtime/runtime.h"
#include "models/ops/optimizer.h"
#include "tests/support/assertions.h"
#include "tests/support/bench.h"

// What is checked against LibTorch itself is in this one file, since its headers are slow.
namespace starling::libtorch_test {
namespace {

const std::string kConfig = R"(
data: {name: synthetic, features: 5, examples: 40, test_examples: 10}
strategy: gossip
devices: {count: 2}
contacts: sequence
runtime: {device: cpu, dtype: float64}
)";

/// Gives both optimizers the same 20 gradients, and returns how far apart they end.
template <class Theirs, class Options>
double apart(const std::string& train, const Options& options, double clip_norm = 0,
             unsigned halving_every = 100) {
  Bench bench(kConfig, {"train=" + train});
  Optimizer ours(bench.plan().world.devices->train(0).rule);
  Weights model = bench.initial(1);
  const at::Tensor parameter = at::tensor(read_numbers(model)).requires_grad_();
  Theirs theirs({parameter}, options);
  torch::optim::StepLR schedule(theirs, halving_every, 0.5);
  schedule.step();
  for (int step = 0; step < 20; ++step) {
    const Weights slope = gradient(model, bench.examples(step % 2), {}, {0.01});
    parameter.mutable_grad() = at::tensor(read_numbers(slope));
    if (clip_norm > 0) torch::nn::utils::clip_grad_norm_(parameter, clip_norm);
    theirs.step();
    schedule.step();
    model = ours.apply(model, slope);
  }
  return largest_difference(read_numbers(model), Runtime::to_host(parameter.detach()));
}

TEST(Optimizers, MatchLibTorchs) {
  using namespace torch::optim;
  EXPECT_LT(apart<SGD>("{lr: 0.1, momentum: 0.9, optimizer: {name: sgd, nesterov: true}}",
                       SGDOptions(0.1).momentum(0.9).nesterov(true)),
            1e-13);
  EXPECT_LT(apart<SGD>("{lr: 0.1, schedule: {name: step, length: 6, factor: 0.5}}", SGDOptions(0.1),
                       0, 6),
            1e-13);
  EXPECT_LT(apart<AdamW>("{optimizer: adamw}", AdamWOptions()), 1e-13);
  EXPECT_LT(apart<SGD>("{lr: 0.1}", SGDOptions(0.1)), 1e-13);
  EXPECT_LT(apart<SGD>("{lr: 0.1, momentum: 0.9}", SGDOptions(0.1).momentum(0.9)), 1e-13);
  EXPECT_LT(apart<SGD>("{lr: 0.1, clip_norm: 0.3}", SGDOptions(0.1), 0.3), 1e-13);
  EXPECT_LT(apart<Adam>("{optimizer: adam}", AdamOptions()), 1e-13);
  EXPECT_LT(apart<Adam>("{optimizer: {name: adam, beta1: 0.3, beta2: 0.8, eps: 0.01}, lr: 0.1}",
                        AdamOptions(0.1).betas({0.3, 0.8}).eps(0.01)),
            1e-13);
}

TEST(LibTorch, ItsGlobalGeneratorIsUntouched) {
  const at::Tensor before = at::detail::getDefaultCPUGenerator().get_state();
  EXPECT_EQ(Experiment(kConfig).run({"runtime.kernels=library"}, 2).total("steps"), 2);
  EXPECT_TRUE(before.equal(at::detail::getDefaultCPUGenerator().get_state()));
}

}  // namespace
}  // namespace starling::libtorch_test
