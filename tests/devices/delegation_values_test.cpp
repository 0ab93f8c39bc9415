#include <array>

#include "sim/text/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/script.h"

namespace starling {
namespace {

// A learner of size 4 meets six peers in turn, seven times over. Its sizes have 584, 1,964, 4,144
// and 7,124 parameters from size 1 to 4, so size 2 is common once it appears 4 times in 30, and
// size 1 would need 13.
const std::string kWorld = std::string(kTinyWorld) + R"(
devices:
  - {count: 1, size: 4}
  - count: 6
    strategy: passive
    power:    {cycle: [ 4, 2, 1,  0,  3,  6]}
    max_bits: {cycle: [64, 16, 64, 64, 64, 20]}
contacts: {kind: sequence, repeat: 7}
)";
constexpr int kContacts = 42;

struct Meeting {
  int number;  ///< From 0.
  DeviceId peer;
  int power;
  int budget;

  int size() const { return std::min(power, 4); }
  /// The trace family records no peer of power 0, so its thirtieth comes at the 36th contact.
  int trace_size() const { return number < 36 ? power : 2; }
};

using Behaviour = std::function<void(Script&, const Meeting&)>;

const std::map<std::string, Behaviour>& behaviours() {
  static const std::map<std::string, Behaviour> all{
      {"local", [](Script& s, const Meeting&) { s.own_step(); }},
      {"baseline",
       [](Script& s, const Meeting& m) {
         if (m.peer == 1) s.delegate({m.peer});
       }},
      {"quantize",
       [](Script& s, const Meeting& m) {
         if (m.power >= 4) s.delegate({m.peer, 4, m.budget, m.budget});
       }},
      {"dropout",
       [](Script& s, const Meeting& m) {
         if (m.power == 0 || m.power < m.trace_size() || m.budget < 64) return;
         s.delegate({m.peer, std::min(m.trace_size(), 4)});
       }},
      {"DROppCL",
       [](Script& s, const Meeting& m) {
         if (m.power == 0 || m.power < m.trace_size()) return;
         s.delegate({m.peer, std::min(m.trace_size(), 4), m.budget, m.budget});
       }},
  };
  return all;
}

oracle::Vector expected(const Plan& plan, const Behaviour& behaviour) {
  constexpr std::array kPowers{4, 2, 1, 0, 3, 6};
  constexpr std::array kBudgets{64, 16, 64, 64, 64, 16};
  Script script(plan);
  for (int i = 0; i < kContacts; ++i) {
    behaviour(script, {i, 1 + (i % 6), kPowers.at(i % 6), kBudgets.at(i % 6)});
  }
  return script.weights;
}

std::vector<std::string> strategies() {
  std::vector<std::string> all;
  for (const auto& [strategy, behaviour] : behaviours()) all.push_back(strategy);
  return all;
}

using Delegation = testing::TestWithParam<std::string>;

TEST_P(Delegation, EndsWithTheWeightsThatItsDefinitionGives) {
  Experiment experiment(kWorld);
  const Assignments chosen{"strategy=" + GetParam()};
  EXPECT_LT(largest_difference(experiment.trained("0", chosen),
                               expected(experiment.plan(chosen), behaviours().at(GetParam()))),
            kExact);
}

INSTANTIATE_TEST_SUITE_P(, Delegation, testing::ValuesIn(strategies()), [](const auto& test) {
  return joined(split(slug(test.param), '-'), "_");
});

TEST(DelegationWorld, TellsEveryStrategyFromEveryOther) {
  Experiment experiment(kWorld);
  const Plan plan = experiment.plan({"strategy=local"});
  std::map<std::string, oracle::Vector> earlier;
  for (const auto& [strategy, behaviour] : behaviours()) {
    const oracle::Vector weights = expected(plan, behaviour);
    for (const auto& [other, theirs] : earlier) {
      EXPECT_GT(largest_difference(weights, theirs), 1000 * kExact) << strategy << ", " << other;
    }
    earlier[strategy] = weights;
  }
}

}  // namespace
}  // namespace starling
