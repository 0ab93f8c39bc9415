#include "devices/strategies/decentralized/step_and_mix.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// Neighbours know only a public copy x̂_i of each model.  q_i = Q(x_i - x̂_i);  x̂_i ← x̂_i + q_i;
/// x_i ← x_i + γ Σ_j W_ij (x̂_j - x̂_i). It keeps that sum, and not each neighbour's copy. All copies
/// start at the shared initial weights.
class ChocoSgd final : public StepAndMix {
 public:
  using StepAndMix::StepAndMix;

 private:
  // No codec touches running statistics, so the copies of those are exact, and mixing averages
  // them.
  static constexpr Lineage kChange{.kind = Lineage::Kind::kChange};

  void share(const Round& round) override {
    const Message::Part part =
        packed_difference(combine_whole({{1, model_}, {-1, public_}}, kChange));
    sent_ = *part.decoded;
    public_ = combine_whole({{1, public_}, {1, sent_}}, model_.lineage);
    round.send_to_all(pack(ModelAndDegree{degree(), part}));
  }

  void mix(const Received& received) override {
    std::vector<Term> terms{{1, pull_}, {0, std::exchange(sent_, {})}};
    for (const auto& [from, message] : received) {
      const auto theirs = message.expect<ModelAndDegree>();
      terms.push_back({metropolis_weight(theirs), theirs.model.numbers});
      terms[1].coefficient -= terms.back().coefficient;
    }
    pull_ = combine_whole(terms, kChange);
    model_ = combine_whole({{1, model_}, {settings().number("gamma"), pull_}}, model_.lineage);
  }

  Weights public_ = model_;
  Weights pull_ = 0 * model_;
  Weights sent_;
};

}  // namespace

void add_choco_sgd(StrategyRegistry& registry) {
  Strategy strategy = graph_strategy<ChocoSgd>(
      {.needs_steady_links = true, .needs_fixed_graph = true, .has_own_feedback = true});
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
