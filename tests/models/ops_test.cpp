#include <gtest/gtest.h>

#include <cmath>
#include "models/ops/aggregation.h"
#include "models/ops/optimizer.h"
#include "models/torch/extension.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/bench.h"
#include "tests/support/oracle.h"

namespace starling::ops_test {
namespace {

using oracle::Vector;

const std::string kConfig = R"(
data: {name: synthetic, features: [2, 10, 11], examples: 40, test_examples: 10}
strategy: gossip
devices: {count: 4}
contacts: sequence
runtime: {device: cpu, dtype: float64}
)";

// A mean of two models takes a short cut unless its statistics are asked for.
TEST(Lineage, OfASumIsTheSameWithAndWithoutStatistics) {
  Random random(1);
  const auto factor = [&] { return static_cast<double>(random.below(5) - 1) / 2; };
  const auto count = [&] { return static_cast<std::uint32_t>(random.below(3)); };
  const auto members = [](const Lineage& sum) {
    return std::tuple(sum.weight, sum.age, sum.start_age, sum.steps_by_hand, sum.kind);
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::array coefficients{factor(), factor()};
    std::array<Lineage, 2> terms;
    for (Lineage& term : terms)
      term = {factor(), count(), count(), count(), static_cast<Lineage::Kind>(count())};
    std::array<double, 2> statistics{};
    EXPECT_EQ(members(lineage_of_sum(coefficients, terms)),
              members(lineage_of_sum(coefficients, terms, statistics)));
  }
}

TEST(SubModels, HaveTheGradientOfTheWholeWithTheOtherUnitsSilenced) {
  for (const char* model : {"model=2nn", "model=cnn"}) {
    for (const char* kernels : {"runtime.kernels=tuned", "runtime.kernels=library"}) {
      Bench bench(kConfig, {model, kernels});
      const SubModel cut{3, 1, 77};
      const Weights part = extract(bench.initial(3), cut);
      const Vector of_part = read_numbers(gradient(part, bench.examples(0), {}, {0.1}));
      // Zeros in all of a unit's weights silence it.
      const Weights of_whole = gradient(embed(part, cut), bench.examples(0), {}, {0.1});
      EXPECT_LT(largest_difference(read_numbers(extract(of_whole, cut)), of_part), 1e-14) << model;
      EXPECT_LT(largest_difference(read_numbers(embed(extract(of_whole, cut), cut)),
                                   read_numbers(of_whole)),
                1e-14)
          << model;
    }
  }
}

TEST(SubModels, AGrownConvolutionalModelHasTheSameLoss) {
  Bench bench(kConfig, {"model=cnn"});
  const auto loss = [&](const Weights& model) {
    return std::any_cast<Vector>(model.space->dataflow->read(mean_loss(model, bench.examples(0))))
        .front();
  };
  EXPECT_NEAR(loss(grow(bench.initial(1), 3)), loss(bench.initial(1)), 1e-14);
}

TEST(Aggregators, FollowTheirDefinitions) {
  Bench bench(kConfig, {"model=logistic"});
  const Weights ones = coverage(*bench.initial(1).space, {1, 1});
  const auto of_values = [&](const AggregationRule& rule) {
    Aggregator aggregator(rule);
    for (const double value : {100, 1, 8, 2, 4, -50})
      aggregator.add(value * ones, value == 100 ? 5 : 1);
    return read_numbers(*aggregator.take()).back();
  };
  using enum AggregationRule::Kind;
  EXPECT_NEAR(of_values({kMean}), 46.5, 1e-12);
  EXPECT_EQ(of_values({kTrimmedMean, 0.5}), 3);
  EXPECT_EQ(of_values({kTrimmedMean, 0.2}), 3.75);
  EXPECT_EQ(of_values({kKrum, 0.2}), 4);  // 4 + 9 + 16, where 2 has 1 + 4 + 36.
  EXPECT_EQ(of_values({kKrum, 0.4}), 2);
}

struct ScaledGradient {
  static constexpr OpName kOp{user_op(1), "scaled"};
  double factor = 0;
  at::Tensor operator()(const at::Tensor& /*weights*/, const at::Tensor& gradient) const {
    return gradient.mul(factor);
  }
};

TEST(Hooks, ChangeEveryGradientInTheTrainingLoop) {
  static const OpCode kScaled = register_op<ScaledGradient>();
  Bench bench(kConfig, {});
  const auto trained = [&](double lr, const Correction& correction) {
    return read_numbers(
        Optimizer({.lr = lr})
            .train(bench.initial(1), bench.examples(0), {.count = 3}, {}, 1, correction));
  };
  EXPECT_LT(
      largest_difference(trained(0.1, {.hook = kScaled, .hook_arguments = OpArguments::of(3.0)}),
                         trained(0.3, {})),
      1e-14);
}

double to_half(double number) {
  __extension__ using Half = _Float16;
  return static_cast<double>(static_cast<Half>(static_cast<float>(number)));
}

/// Gives the product and `reference` the same 12 gradients, of which the fifth is huge.
double apart(const std::string& optimizer,
             const std::function<void(Vector& weights, const Vector& gradient)>& reference,
             double fifth) {
  Bench bench(kConfig, {"model=logistic", "train={lr: 0.01, optimizer: " + optimizer + "}"});
  Optimizer ours(bench.plan().world.devices->train(0).rule);
  Weights model = bench.initial(1);
  Vector weights = read_numbers(model);
  for (int step = 0; step < 12; ++step) {
    const Weights slope =
        (step == 4 ? fifth : 1) * gradient(model, bench.examples(step % 4), {}, {});
    reference(weights, read_numbers(slope));
    model = ours.apply(model, slope);
  }
  return largest_difference(read_numbers(model), weights);
}

TEST(HalfPrecision, AdamKeepsWeightsAndStateInFloat16) {
  for (const double decay : {0.0, 0.01}) {
    const auto reference = [=, m = Vector(2210), root = Vector(2210), t = 0](
                               Vector& w, const Vector& g) mutable {
      ++t;
      for (std::size_t i = 0; i < w.size(); ++i) {
        const double mean = m[i] + ((1 - 0.9) * (g[i] - m[i]));
        const double new_root =
            std::sqrt((0.999 * root[i] * root[i]) + ((1 - 0.999) * g[i] * g[i]));
        w[i] = to_half((w[i] * (1 - (0.01 * decay))) -
                       (0.01 * mean / (1 - std::pow(0.9, t)) /
                        ((new_root / std::sqrt(1 - std::pow(0.999, t))) + 1e-4)));
        m[i] = to_half(mean);
        root[i] = to_half(new_root);
      }
    };
    EXPECT_EQ(apart(decay > 0 ? "adamwfp16" : "adamfp16", reference, 100), 0);
  }
  EXPECT_TRUE(
      throws([] { apart("adamfp16", [](Vector&, const Vector&) {}, 1e9); }, {"infinite or NaN"}));
}

TEST(HalfPrecision, MixedAdamSkipsAnOverflowAndAdaptsItsScale) {
  for (const double decay : {0.0, 0.01}) {
    int skipped = 0;
    const auto reference = [=, &skipped, adam = oracle::Adam{0.01}, scale = 0x1p15, clean = 0](
                               Vector& w, Vector g) mutable {
      for (double& number : g) number = to_half(number * scale) / scale;
      if (std::ranges::any_of(g, [](double number) { return std::isinf(number); })) {
        scale /= 2;
        clean = 0;
        ++skipped;
        return;
      }
      w = oracle::mix(1 - (0.01 * decay), w, 1, adam.step(g));
      if (++clean % 2 == 0) scale *= 2;
    };
    EXPECT_LT(apart(text("{{name: {}, loss_scale: 32768, growth_interval: 2}}",
                         decay > 0 ? "ampadamw" : "ampadam"),
                    reference, 1e9),
              1e-12);
    EXPECT_GE(skipped, 2);  // The huge one, and one after the scale has grown too far.
  }
}

}  // namespace
}  // namespace starling::ops_test
