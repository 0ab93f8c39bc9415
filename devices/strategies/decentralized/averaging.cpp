#include "devices/strategies/decentralized/step_and_mix.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// x_i ← Σ_j W_ij x_j. The weight of a neighbour that it did not hear from stays with itself.
class DecentralizedSgd final : public StepAndMix {
 public:
  using StepAndMix::StepAndMix;

 private:
  void share(const Round& round) override {
    round.send_to_all(pack(ModelAndDegree{degree(), packed(model_)}));
  }

  void mix(const Received& received) override {
    Aggregator mixture(choices().aggregator);
    for (const auto& [from, message] : received) {
      const auto theirs = message.expect<ModelAndDegree>();
      mixture.add(theirs.model.numbers, metropolis_weight(theirs));
    }
    mixture.add(model_, 1 - mixture.total_weight());
    model_ = *mixture.take();
  }
};

struct PushedShare {
  static constexpr std::string_view kName = "model";
  double weight = 0;
  Weights model;
};

/// Its model is z = x / w. A step moves x. It keeps one equal share of (x, w) and sends the others
/// away, so Σ x and Σ w are kept although the links that carry them are not symmetric.
class PushSum final : public StepAndMix {
 public:
  using StepAndMix::StepAndMix;

 private:
  double step_gain() const override { return 1 / weight_; }

  void share(const Round& round) override {
    const std::vector<DeviceId> targets = round.draw_neighbours(
        settings().is("fanout", "all") ? kMaxDevices : settings().count("fanout"));
    weight_ /= static_cast<double>(targets.size() + 1);
    const Message message = pack(PushedShare{weight_, model_});
    for (const DeviceId target : targets) round.send(target, message);
  }

  void mix(const Received& received) override {
    Aggregator mixture;
    mixture.add(model_, weight_);
    for (const auto& [from, message] : received) {
      const auto share = message.expect<PushedShare>();
      mixture.add(share.model, share.weight);
    }
    weight_ = mixture.total_weight();
    model_ = mixture.take().value_or(model_);
  }

  double weight_ = 1;
};

/// x_i ← the plain mean of its own model and those that it got (EL-Local).
class Epidemic final : public StepAndMix {
 public:
  using StepAndMix::StepAndMix;

 private:
  void share(const Round& round) override {
    const Message message = pack(SharedModel{model_});
    for (const DeviceId target : round.draw_neighbours(settings().count("fanout")))
      round.send(target, message);
  }

  void mix(const Received& received) override {
    Aggregator mixture(choices().aggregator);
    mixture.add(model_);
    for (const auto& [from, message] : received) mixture.add(message.expect<SharedModel>().model);
    model_ = *mixture.take();
  }
};

/// g = ∇f(x_i);  x_i, x_j ← (x_i + x_j) / 2 for a random neighbour j;  x_i ← x_i - lr g.
/// Each side adds half the difference of the two models that were sent, so the sum is kept even
/// when exchanges overlap, and no device needs a lock.
class AsynchronousSgd final : public FreeDevice {
 public:
  using FreeDevice::FreeDevice;

  Task<> run_freely(Neighbourhood around) override {
    while (true) {
      std::optional<Weights> gradient;
      const Weights start = model_;
      if (profile().examples() > 0) gradient = co_await compute_gradient(model_);
      const std::vector<DeviceId> partner = around.draw_neighbours(1);
      if (!partner.empty()) {
        const Weights mine = model_;
        const auto reply = co_await around.ask<ModelAnswer>(partner.front(), ModelOffer{mine});
        if (reply) {
          model_ = combine_apart({{1, model_}, {0.5, reply->model}, {-0.5, mine}},
                                 {{0.5, model_}, {0.5, reply->model}});
        }
      }
      if (gradient) apply_gradient(refreshed(*gradient, start, model_));
      co_await around.finish_iteration();
    }
  }

  Task<std::optional<Message>> serve(Contact /*contact*/, Message offer) override {
    Message answer = pack(ModelAnswer{model_});
    model_ = mean(model_, offer.expect<ModelOffer>().model);
    co_return answer;
  }
};

}  // namespace

void add_decentralized(StrategyRegistry& registry) {
  using enum Type;
  registry.add(
      {"d-psgd",
       "In each round every device steps on its own data, then averages with all its neighbours, "
       "by Metropolis weights.",
       "Lian et al., Can decentralized algorithms outperform centralized algorithms?, NeurIPS 2017",
       StepAndMix::parameters() + aggregator_parameter()},
      graph_strategy<DecentralizedSgd>({.sends_models = true}));
  registry.add(
      {"ad-psgd",
       "Each device, at its own pace, computes a gradient, averages with a random neighbour, and "
       "applies the gradient. As many of these as there are devices make a round.",
       "Lian, Zhang, Zhang and Liu, Asynchronous decentralized parallel stochastic gradient "
       "descent, ICML 2018"},
      graph_strategy<AsynchronousSgd>({.sends_models = true}));
  registry.add(
      {"push-sum",
       "Stochastic gradient push: in each round every device steps, then pushes equal shares of "
       "its model and its weight to neighbours.",
       "Assran, Loizou, Ballas and Rabbat, Stochastic gradient push for distributed deep learning, "
       "ICML 2019",
       StepAndMix::parameters() +
           Schema{{"fanout", kInteger, "all",
                   "Neighbours to draw each round. With few, weights get small and steps large.",
                   kCount, one_of("all")}}},
      graph_strategy<PushSum>(
          {.sends_models = true, .needs_steady_links = true, .takes_directed_links = true}));
  registry.add({"epidemic",
                "In each round every device steps, sends its model to some random neighbours, and "
                "keeps the mean of its own and those that it got.",
                "de Vos et al., Epidemic learning, NeurIPS 2023",
                StepAndMix::parameters() + aggregator_parameter() +
                    Schema{{"fanout", kInteger, "2", "Neighbours to draw each round.", kCount}}},
               graph_strategy<Epidemic>({.sends_models = true}));
}

}  // namespace starling
