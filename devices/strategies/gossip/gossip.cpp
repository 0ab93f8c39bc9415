#include <algorithm>

#include "devices/api/learner.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// x ← (x + y) / 2 after a step on each side (Ormándi, Hegedűs and Jelasity, 2013).
class Gossip final : public Exchanger {
 public:
  using Exchanger::Exchanger;

 private:
  bool has_time_for_exchange(const Contact& contact) const {
    const Time my_step = time_for(1);
    const Time their_step = contact.peer().step_time_for(layout());
    const Time out = contact.time_to_send(offer_bytes_);
    const Time back = contact.time_to_receive(offer_bytes_);
    return contact.fits(
        std::max(std::max(later(my_step, out), later(their_step, back)),
                 later(std::min(my_step, their_step), contact.time_to_swap(out, back))));
  }

  Task<Verdict> exchange(Contact contact) override {
    if (contact.peer().size != size()) co_return declined("size");
    if (!has_time_for_exchange(contact)) co_return declined("time");

    co_await own_step();
    const std::optional<ModelOffer> reply = co_await contact.swap(ModelOffer{model_});
    if (!reply || reply->model.size != size()) co_return kBrokenOff;
    model_ = mean(model_, reply->model);
    co_return kCompleted;
  }

  std::int64_t offer_bytes_ = outline_of(ModelOffer{model_}).packet().bytes;
};

struct AgedModel {
  static constexpr std::string_view kName = "model";
  double age = 0;
  Weights model;
};

/// A model's age t counts the examples that it has trained on. On getting (t', x'), a device sets
/// x ← (t x + t' x') / (t + t') and t ← max(t, t'), and then trains.
class GossipLearner final : public Exchanger {
 public:
  using Exchanger::Exchanger;

 private:
  bool has_time_for_swap(const Contact& contact) const {
    const Message offer = outline_of(AgedModel{age_, model_});
    return contact.fits(contact.time_to_swap(offer));
  }

  Task<Verdict> exchange(Contact contact) override {
    if (contact.peer().size != size()) co_return declined("size");
    if (!has_time_for_swap(contact)) co_return declined("time");

    const std::optional<AgedModel> theirs = co_await contact.swap(AgedModel{age_, model_});
    if (!theirs || theirs->model.size != size()) co_return kBrokenOff;
    const double share = theirs->age + age_ > 0 ? theirs->age / (theirs->age + age_) : 0.5;
    model_ = combine({{1 - share, model_}, {share, theirs->model}});
    age_ = std::max(age_, theirs->age);
    if (profile().examples() == 0) co_return kCompleted;

    const Batches batches = train_settings().batches(0, tally().steps, steps_in_a_round());
    co_await own_steps(batches.count);
    age_ += static_cast<double>(batches.examples_seen(profile().examples()));
    co_return kCompleted;
  }

  double age_ = 0;
};

}  // namespace

void add_gossip(StrategyRegistry& registry) {
  registry.add(
      {"gossip",
       "Takes one step on its own data, swaps models with the peer, and keeps the mean of the two.",
       "Ormandi, Hegedus and Jelasity, Gossip learning with linear models on fully distributed "
       "data, 2013",
       Learner::parameters()},
      {.make_device = make<Gossip>(),
       .kind = ContactStrategy{.needs_equal_sizes = true, .sends_models = true}});
}

void add_gossip_learning(StrategyRegistry& registry) {
  registry.add(
      {"gossip-learning",
       "Swaps models with the peer, keeps their mean weighted by the examples that each has "
       "trained on, and then trains for train.epochs.",
       "Hegedus, Danner and Jelasity, Decentralized learning works: an empirical comparison of "
       "gossip learning and federated learning, JPDC 2021",
       Learner::parameters()},
      {.make_device = make<GossipLearner>(),
       .kind = ContactStrategy{.needs_equal_sizes = true, .sends_models = true},
       .uses_epochs = true});
}

}  // namespace starling
