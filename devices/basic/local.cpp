#include "devices/api/learner.h"
#include "devices/families.h"

namespace starling {
namespace {

/// Learns alone, but only when it meets someone, so that it takes as many turns as the others.
class Local final : public Learner {
 public:
  using Learner::Learner;

  Task<> on_contact(Contact contact) override {
    return repeat([this, contact] { return exchange(contact); });
  }

 private:
  Task<Verdict> exchange(Contact contact) {
    if (profile().examples() == 0) co_return declined("no_data");
    if (!contact.fits(time_for(1))) co_return declined("time");
    co_await own_step();
    co_return kCompleted;
  }
};

}  // namespace

void add_basic_strategies(StrategyRegistry& registry) {
  registry.add({.name = "passive",
                .summary = "Serves other devices' requests and does nothing else. It is not "
                           "evaluated."},
               {.make_device = make<Device>(), .is_evaluated = false});
  registry.add({.name = "local",
                .summary = "At each contact, takes one step on its own data. No model is sent.",
                .parameters = Learner::parameters()},
               {.make_device = make<Local>()});
}

}  // namespace starling
