#include "devices/decentralized/step_and_mix.h"
#include "devices/families.h"

namespace starling {
namespace {

/// Neighbours know only a public copy x̂_i of each model.  q_i = Q(x_i - x̂_i);  x̂_i ← x̂_i + q_i;
/// x_i ← x_i + γ Σ_j W_ij (x̂_j - x̂_i). It keeps that sum, and not each neighbour's copy. All copies
/// start at the shared initial weights.
class ChocoSgd final : public StepAndMix {
 public:
  using StepAndMix::StepAndMix;

 private:
  void share(const Round& round) override {
    const Message::Part part = packed_difference(model_ - public_);
    sent_ = *part.decoded;
    public_ = public_ + sent_;
    round.send_to_all(pack(ModelAndDegree{degree(), part}));
  }

  void mix(const Received& received) override {
    std::vector<Term> terms{{1, pull_}, {0, std::exchange(sent_, {})}};
    for (const auto& [from, message] : received) {
      const auto theirs = message.expect<ModelAndDegree>();
      terms.push_back({metropolis_weight(theirs), theirs.model.numbers});
      terms[1].coefficient -= terms.back().coefficient;
    }
    pull_ = combine(terms);
    model_ = floor_variances(combine({{1, model_}, {settings().number("gamma"), pull_}}));
  }

  Weights public_ = model_;
  Weights pull_ = 0 * model_;
  Weights sent_;
};

}  // namespace

void add_choco_sgd(StrategyRegistry& registry) {
  Strategy strategy = graph_strategy<ChocoSgd>();
  strategy.needs_steady_links = true;
  strategy.needs_fixed_graph = true;
  strategy.has_own_feedback = true;
  strategy.kept_vectors = 2;
  registry.add(
      {"choco-sgd",
       "d-psgd with compression: devices send only a compressed change to a public copy of their "
       "model, and mix those copies.",
       "Koloskova, Stich and Jaggi, Decentralized stochastic optimization and gossip algorithms "
       "with compressed communication, ICML 2019",
       StepAndMix::parameters() +
           Schema{{"gamma", Type::kNumber, "0.1",
                   "The step towards consensus; harder compression needs a smaller one.", kShare},
                  {"uplink", Type::kStructure, "top-k", "The codec Q."}}},
      strategy);
}

}  // namespace starling
