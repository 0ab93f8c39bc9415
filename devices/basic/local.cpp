#include "devices/api/learner.h"
#include "devices/families.h"

namespace starling {
namespace {

/// Learns alone, but only when it meets someone, so that it takes as many turns as the others. On a
/// star the others are clients, so there it trains in each round as they do.
class Local final : public Learner {
 public:
  using Learner::Learner;

  Task<> on_contact(Contact contact) override {
    return repeat([this, contact] { return exchange(contact); });
  }

 private:
  Task<> on_round() override {
    Optimizer fresh(train_settings().rule.in_round(rounds_++));
    const std::int64_t steps = train_settings().steps_in_a_round(steps_per_epoch());
    model_ = co_await train(model_, fresh, steps * settings().count("exchanges"), {});
  }

  Task<Verdict> exchange(Contact contact) {
    if (profile().examples() == 0) co_return declined("no_data");
    if (!contact.fits(time_for(1))) co_return declined("time");
    co_await own_step();
    co_return kCompleted;
  }

  std::int64_t rounds_ = 0;
};

}  // namespace

void add_basic_strategies(StrategyRegistry& registry) {
  registry.add({.name = "passive",
                .summary = "Serves other devices' requests and does nothing else. It is not "
                           "evaluated."},
               {.make_device = make<Device>(), .is_evaluated = false, .sends_models = true});
  registry.add(
      {.name = "local",
       .summary = "At each contact, takes one step on its own data. On a star, it trains in each "
                  "round as a federated client does. No model is sent.",
       .parameters = Learner::parameters()},
      {.make_device = make<Local>(), .sends_models = true, .trains_alone = true});
}

}  // namespace starling
