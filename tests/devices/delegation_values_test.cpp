#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <deque>
#include <numeric>
#include "models/spec/initial_weights.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/behaviours.h"
#include "tests/support/experiment.h"
#include "tests/support/script.h"

namespace starling::delegation_values_test {
namespace {

using oracle::Vector;

// A learner of size 4 meets seven peers in turn, seven times over. Its sizes have 584, 1,964, 4,144
// and 7,124 parameters from size 1 to 4, so size 2 is common once it appears 4 times in 30, and
// size 1 would need 13.
const std::string kWorld = std::string(kTinyWorld) + R"(
devices:
  - {count: 1, size: 4}
  - count: 7
    strategy: passive
    partition: {kind: labels, labels: all, examples: 8}
    power:    {cycle: [ 4,  2,  1,  0,  3,  6, 5]}
    max_bits: {cycle: [64, 16, 64, 64, 64, 20, 8]}
contacts: {kind: sequence, repeat: 7}
)";

struct Meeting {
  int number;  ///< From 0.
  DeviceId peer;
  int power;
  int budget;

  int size() const { return std::min(power, 4); }
  bool suits_auto() const { return power >= (number < 30 ? 1 : 3); }
  /// The trace family records no peer of power 0, so its thirtieth comes at the 35th contact.
  int trace_size() const { return number < 35 ? size() : 2; }
  bool suits_trace() const { return power > 0 && power >= trace_size(); }
};

using Behaviour = std::function<void(Script&, const Meeting&, const Plan&)>;

Expectations::mapped_type playing(const Behaviour& behaviour) {
  return [behaviour](const Plan& plan) {
    constexpr std::array kPowers{4, 2, 1, 0, 3, 6, 5};
    constexpr std::array kBudgets{64, 16, 64, 64, 64, 16, 8};
    Script script(plan);
    for (int i = 0; i < 49; ++i)
      behaviour(script, {i, 1 + (i % 7), kPowers.at(i % 7), kBudgets.at(i % 7)}, plan);
    return script.weights;
  };
}

/// `rule` gives the request, with kNobody for none.
Expectations::mapped_type asking(const std::function<Script::Ask(const Meeting&)>& rule) {
  return playing([rule](Script& script, const Meeting& m, const Plan&) {
    if (rule(m).peer != kNobody) script.delegate(rule(m));
  });
}

Script::Ask when(bool condition, const Script::Ask& ask) { return condition ? ask : Script::Ask(); }

Script::Ask zero_filled(const Meeting& m) {
  return when(m.power > 0, {m.peer, m.size(), 64, 64, false});
}

Behaviour one_optimizer_a_size() {
  return [adams = std::map<int, oracle::Adam>()](Script& s, const Meeting& m, const Plan&) mutable {
    if (m.power > 0)
      s.add(adams.try_emplace(m.size(), s.optimizer).first->second.step(s.fetch(zero_filled(m))));
  };
}

Behaviour rising_floor() {
  return [losses = Vector(), first = -1.0, r = 1.0](Script& s, const Meeting& m,
                                                    const Plan& plan) mutable {
    if (m.power >= static_cast<int>(1 + (3 * std::exp(-8 * r)))) s.delegate(zero_filled(m));
    losses.push_back(
        s.network(4).loss(s.weights, plan.problem.data->train, plan.problem.data->train.usable()));
    if (losses.size() < 10) return;
    double slope = 0;
    for (int i = 0; i < 10; ++i) slope += (i - 4.5) * losses[losses.size() - 10 + i] / 82.5;
    if (first < 0) first = std::max(-slope, 0.0);
    r = first > 0 ? std::max(-slope, 0.0) / first : 1;
  };
}

/// From size 4 to 5. Old rows get zeros for their new inputs; new rows keep `fresh`.
Vector widened(const Vector& old, Vector fresh) {
  const std::array<std::size_t, 4> before{3, 80, 80, 4};
  const std::array<std::size_t, 4> after{3, 100, 100, 4};
  std::size_t from = 0;
  std::size_t to = 0;
  for (std::size_t level = 1; level < 4; ++level) {
    for (std::size_t i = 0; i < before.at(level) * after.at(level - 1); ++i)
      fresh[to + i] = i % after.at(level - 1) < before.at(level - 1) ? old[from++] : 0;
    to += after.at(level) * after.at(level - 1);
    for (std::size_t unit = 0; unit < before.at(level); ++unit) fresh[to + unit] = old[from++];
    to += after.at(level);
  }
  return fresh;
}

Behaviour growing(bool uses_the_weak) {
  return [uses_the_weak](Script& s, const Meeting& m, const Plan& plan) {
    if (m.number + 1 == 12) {
      const double loss = s.network(4).loss(s.weights, plan.problem.data->train, {0, 1, 2});
      s.weights =
          widened(s.weights, initial_weights(plan.problem.architecture.at(++s.size), Init::kTorch,
                                             random_key(0, "grown weights", 5)));
      EXPECT_NEAR(s.network(5).loss(s.weights, plan.problem.data->train, {0, 1, 2}), loss, 1e-12);
      for (Vector* state : {&s.optimizer.mean, &s.optimizer.square})
        *state = widened(*state, Vector(s.weights.size()));
    }
    if (m.power >= s.size) {
      s.delegate({m.peer});
    } else if (uses_the_weak && m.power > 0) {
      s.add(s.fetch({m.peer, m.power, 64, 64, false}), -0.01);
    }
  };
}

TEST(Delegation, EachNameEndsWithTheWeightsThatItsDefinitionGives) {
  using M = const Meeting&;
  const auto baseline = asking([](M m) { return when(m.peer == 1, {m.peer}); });
  expect_weights(
      kWorld, "0",
      {
          {"local", playing([](Script& s, M, const Plan&) { s.own_step(); })},
          {"greedy", playing([](Script& s, M m, const Plan&) {
             s.delegate({m.peer});
             s.own_step();
           })},
          {"hetero", asking([](M m) { return when(m.power >= 4, {m.peer}); })},
          {"no dropout", asking([](M m) { return Script::Ask{m.peer}; })},
          {"mixed dropout", asking(zero_filled)},
          {"mixed dropout 2", asking(zero_filled)},
          {"{name: mixed dropout, min_size: 3}",
           asking([](M m) { return when(m.power >= 3, zero_filled(m)); })},
          {"momentum dropout", asking([](M m) { return when(m.power > 0, {m.peer, m.size()}); })},
          {"auto m. dropout", asking([](M m) { return when(m.suits_auto(), {m.peer, m.size()}); })},
          {"{name: dropout only, sub_size: 2}", asking([](M m) { return Script::Ask{m.peer, 2}; })},
          {"mixed scaled dropout", asking([](M m) {
             return when(m.power > 0, {m.peer, m.size(), 64, 64, false, 0,
                                       m.power < 4 ? 160.0 / (m.power * m.power) : 1});
           })},
          {"mixed multiopt dropout", playing(one_optimizer_a_size())},
          {"dyn mixed dropout", playing(rising_floor())},
          {"{name: dropin, grow_at: [12]}", playing(growing(false))},
          {"{name: dropinnout, grow_at: [12]}", playing(growing(true))},
          {"No Q", asking([](M m) { return when(m.budget == 64, {m.peer}); })},
          {"Q. grad", asking([](M m) { return Script::Ask{m.peer, 4, 64, 8}; })},
          {"mixed Q. grad", asking([](M m) { return Script::Ask{m.peer, 4, 64, m.budget}; })},
          {"Q. params", asking([](M m) { return Script::Ask{m.peer, 4, m.budget, 64}; })},
          {"Q. grad & params",
           asking([](M m) { return Script::Ask{m.peer, 4, m.budget, m.budget}; })},
          {"Q. Net", asking([](M m) { return Script::Ask{m.peer, 4, 4, 64, true, 4}; })},
          {"c_DROppCL",
           asking([](M m) { return when(m.power > 0, {m.peer, m.size(), m.budget, m.budget}); })},
          {"c_DROppCL Auto", asking([](M m) {
             return when(m.suits_auto(), {m.peer, m.size(), m.budget, m.budget});
           })},
          {"c_only dropout",
           asking([](M m) { return when(m.power > 0 && m.budget == 64, {m.peer, m.size()}); })},
          {"c_only quant",
           asking([](M m) { return when(m.power >= 4, {m.peer, 4, m.budget, m.budget}); })},
          {"no dropout nor Q.", baseline},
          {"baseline", baseline},
          {"quantize", asking([](M m) {
             return when(m.power >= 4 && m.budget >= 16, {m.peer, 4, m.budget, m.budget});
           })},
          {"dropout", asking([](M m) {
             return when(m.suits_trace() && m.budget == 64, {m.peer, m.trace_size()});
           })},
          {"DROppCL", asking([](M m) {
             return when(m.suits_trace() && m.budget >= 16,
                         {m.peer, m.trace_size(), m.budget, m.budget});
           })},
          {"DROppCL test", asking([](M) { return Script::Ask(); })},
          {"{name: no dropout, downlink: {name: uniform, bits: 5}}",
           asking([](M m) { return Script::Ask{m.peer, 4, 64, 5}; })},
      },
      {"mixed dropout 2", "no dropout nor Q."});
}

TEST(Delegation, TheTestNameRecordsTheChoicesOfDroppclAndSendsNoModel) {
  const Experiment experiment(kWorld);
  const Results rehearsed = experiment.dry_run({"strategy=DROppCL test"});
  const Table real = experiment.dry_run({"strategy=DROppCL"}).table("choices");
  for (const char* column : {"event", "reason", "size", "bits", "count"})
    EXPECT_EQ(rehearsed.table("choices").cells(column), real.cells(column));
  EXPECT_EQ(real.where("reason", "max_bits").number("count"), 7);
  EXPECT_EQ(rehearsed.total("payload_bytes"), 0);
}

}  // namespace
}  // namespace starling::delegation_values_test
