#include <algorithm>
#include "devices/api/learner.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

struct AgedModel {
  static constexpr std::string_view kName = "model";
  double age = 0;
  Weights model;
};

/// A model's age t counts the examples that it has trained on. On getting (t', x'), a device sets
/// x ← (t x + t' x') / (t + t') and t ← max(t, t'), and then trains.
class GossipLearner final : public Learner {
 public:
  using Learner::Learner;

  Task<> on_contact(Contact contact) override {
    return repeat([this, contact] { return exchange(contact); });
  }

 private:
  bool has_time_for_swap(const Contact& contact) const {
    const Message offer = outline_of(AgedModel{age_, model_});
    return contact.fits(contact.time_to_swap(offer));
  }

  Task<Verdict> exchange(Contact contact) {
    if (contact.peer().size != size()) co_return declined("size");
    if (!has_time_for_swap(contact)) co_return declined("time");

    const std::optional<AgedModel> theirs = co_await contact.swap(AgedModel{age_, model_});
    if (!theirs || theirs->model.size != size()) co_return kBrokenOff;
    const double share = theirs->age + age_ > 0 ? theirs->age / (theirs->age + age_) : 0.5;
    model_ = combine({{1 - share, model_}, {share, theirs->model}});
    age_ = std::max(age_, theirs->age);
    if (profile().examples() == 0) co_return kCompleted;

    const Batches batches{
        .size = train_settings().batch_size, .first = tally().steps, .count = steps_in_a_round()};
    co_await own_steps(batches.count);
    age_ += static_cast<double>(batches.examples_seen(profile().examples()));
    co_return kCompleted;
  }

  double age_ = 0;
};

}  // namespace

void add_gossip_learning(StrategyRegistry& registry) {
  registry.add(
      {"gossip-learning",
       "Swaps models with the peer, keeps their mean weighted by the examples that each has "
       "trained "
       "on, and then trains for train.epochs.",
       "Hegedus, Danner and Jelasity, Decentralized learning works: an empirical comparison of "
       "gossip learning and federated learning, JPDC 2021",
       Learner::parameters()},
      {.make_device = make<GossipLearner>(),
       .kind = ContactStrategy{.needs_equal_sizes = true, .sends_models = true},
       .uses_epochs = true});
}

}  // namespace starling
