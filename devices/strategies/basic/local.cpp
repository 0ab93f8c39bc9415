#include "devices/api/graph_devices.h"
#include "devices/api/learner.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// Learns alone, but only when it meets someone, so that it takes as many turns as the others.
class Local final : public Exchanger {
 public:
  using Exchanger::Exchanger;

 private:
  Task<Verdict> exchange(Contact contact) override {
    if (profile().examples() == 0) co_return declined("no_data");
    if (!contact.fits(time_for(1))) co_return declined("time");
    co_await own_step();
    co_return kCompleted;
  }
};

/// On a star the others are clients, so there it trains in each round as they do.
class LocalInRounds final : public RoundDevice {
 public:
  using RoundDevice::RoundDevice;

 private:
  Task<> start_round(Round /*round*/) override {
    Optimizer fresh(train_settings().rule.in_round(rounds_++));
    model_ = co_await train(model_, fresh, steps_in_a_round() * settings().count("exchanges"), {});
  }
  void end_round(const Received& /*received*/) override {}

  std::int64_t rounds_ = 0;
};

std::unique_ptr<Device> make_local(const DeviceSetup& setup) {
  if (setup.pace == Pace::kRounds) return std::make_unique<LocalInRounds>(setup);
  return std::make_unique<Local>(setup);
}

}  // namespace

void add_basic_strategies(StrategyRegistry& registry) {
  registry.add({.name = "passive",
                .summary = "Serves other devices' requests and does nothing else. It is not "
                           "evaluated."},
               {.make_device = make<Device>(),
                .kind = ContactStrategy{.sends_models = true},
                .is_evaluated = false});
  registry.add(
      {.name = "local",
       .summary = "At each contact, takes one step on its own data. On a star, it trains in each "
                  "round as a federated client does. No model is sent.",
       .parameters = Learner::parameters()},
      {.make_device = make_local,
       .kind = ContactStrategy{.sends_models = true, .trains_alone = true}});
}

}  // namespace starling
