#include "devices/decentralized/round_learner.h"
#include "devices/families.h"

namespace starling {
namespace {

/// x_i ← Σ_j W_ij x_j. The weight of a neighbour that it did not hear from stays with itself.
class DecentralizedSgd final : public RoundLearner {
 public:
  using RoundLearner::RoundLearner;

 private:
  void share() override { send_to_all(packed(model_)); }

  void mix(const Received& received) override {
    Aggregator mixture(choices().aggregator);
    for (const auto& [from, message] : received)
      mixture.add(message.part(), metropolis_weight(message));
    mixture.add(model_, 1 - mixture.total_weight());
    model_ = *mixture.take();
  }
};

/// Its model is z = x / w. A step moves x. It keeps one equal share of (x, w) and sends the others
/// away, so Σ x and Σ w are kept although the links that carry them are not symmetric.
class PushSum final : public RoundLearner {
 public:
  using RoundLearner::RoundLearner;

 private:
  double step_gain() const override { return 1 / weight_; }

  void share() override {
    const std::vector<DeviceId> targets =
        draw_neighbours(settings().is("fanout", "all") ? kMaxDevices : settings().count("fanout"));
    weight_ /= static_cast<double>(targets.size() + 1);
    const Message message{MessageKind::kModel, {weight_}, {packed(model_)}};
    for (const DeviceId target : targets) send(target, message);
  }

  void mix(const Received& received) override {
    Aggregator mixture;
    mixture.add(model_, weight_);
    for (const auto& [from, message] : received) mixture.add(message.part(), message.fields.at(0));
    weight_ = mixture.total_weight();
    model_ = mixture.take().value_or(model_);
  }

  double weight_ = 1;
};

/// x_i ← the plain mean of its own model and those that it got (EL-Local).
class Epidemic final : public RoundLearner {
 public:
  using RoundLearner::RoundLearner;

 private:
  void share() override {
    const Message message{.kind = MessageKind::kModel, .parts = {packed(model_)}};
    for (const DeviceId target : draw_neighbours(settings().count("fanout"))) send(target, message);
  }

  void mix(const Received& received) override {
    Aggregator mixture(choices().aggregator);
    mixture.add(model_);
    for (const auto& [from, message] : received) mixture.add(message.part());
    model_ = *mixture.take();
  }
};

/// g = ∇f(x_i);  x_i, x_j ← (x_i + x_j) / 2 for a random neighbour j;  x_i ← x_i - lr g.
/// Each side adds half the difference of the two models that were sent, so the sum is kept even
/// when exchanges overlap, and no device needs a lock.
class AsynchronousSgd final : public Device {
 public:
  using Device::Device;

  Task<> run() override {
    while (true) {
      std::optional<Weights> gradient;
      const Loss loss{train_settings().l2};
      const Weights start = model_;
      if (profile().examples() > 0) gradient = co_await compute_gradient(model_, loss);
      const std::vector<DeviceId> partner = draw_neighbours(1);
      if (!partner.empty()) {
        const Weights mine = model_;
        const Message offer{.kind = MessageKind::kSwapOffer, .parts = {packed(mine)}};
        const std::optional<Message> reply = co_await ask_neighbour(partner.front(), offer);
        if (reply) {
          model_ = combine_apart({{1, model_}, {0.5, reply->part()}, {-0.5, mine}},
                                 {{0.5, model_}, {0.5, reply->part()}});
        }
      }
      if (gradient) model_ = optimizer_.apply(model_, refreshed(*gradient, start, model_));
      count_steps(gradient ? 1 : 0);
      co_await finish_iteration();
    }
  }

  Task<std::optional<Message>> serve(Contact /*contact*/, Message offer) override {
    const Message answer{.kind = MessageKind::kSwapAnswer, .parts = {packed(model_)}};
    model_ = mean({model_, offer.part()});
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
       RoundLearner::parameters() + aggregator_parameter()},
      in_rounds<DecentralizedSgd>());
  registry.add(
      {"ad-psgd",
       "Each device, at its own pace, computes a gradient, averages with a random neighbour, and "
       "applies the gradient. As many of these as there are devices make a round.",
       "Lian, Zhang, Zhang and Liu, Asynchronous decentralized parallel stochastic gradient "
       "descent, ICML 2018"},
      {.make_device = make<AsynchronousSgd>(), .pace = Pace::kFree, .needs_equal_sizes = true});
  Strategy push_sum = in_rounds<PushSum>();
  push_sum.needs_steady_links = true;
  registry.add(
      {"push-sum",
       "Stochastic gradient push: in each round every device steps, then pushes equal shares of "
       "its model and its weight to neighbours.",
       "Assran, Loizou, Ballas and Rabbat, Stochastic gradient push for distributed deep learning, "
       "ICML 2019",
       RoundLearner::parameters() +
           Schema{{"fanout",
                   kInteger,
                   "all",
                   "Neighbours to draw each round. With few, weights get small and steps large.",
                   kCount,
                   {"all"}}}},
      push_sum);
  registry.add({"epidemic",
                "In each round every device steps, sends its model to some random neighbours, and "
                "keeps the mean of its own and those that it got.",
                "de Vos et al., Epidemic learning, NeurIPS 2023",
                RoundLearner::parameters() + aggregator_parameter() +
                    Schema{{"fanout", kInteger, "2", "Neighbours to draw each round.", kCount}}},
               in_rounds<Epidemic>());
}

}  // namespace starling
