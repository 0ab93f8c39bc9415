#include "devices/api/learner.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

class BroadcastGossip final : public Exchanger {
 public:
  explicit BroadcastGossip(const DeviceSetup& setup)
      : Exchanger(setup), updates_(setup.settings->count("updates")) {}

  void on_message(DeviceId /*from*/, const Message& message) override {
    const std::optional<SharedModel> heard = message.as<SharedModel>();
    if (heard && heard->model.size == size()) heard_.add(heard->model);
    if (heard_.count() == updates_) model_ = *heard_.take();
  }

 private:
  Task<Verdict> exchange(Contact contact) override {
    const Message message = outline_of(SharedModel{model_});
    if (!contact.fits(later(time_for(1), contact.time_to_send(message))))
      co_return declined("time");
    co_await own_step();
    co_await broadcast(pack(SharedModel{model_}));
    co_return kCompleted;
  }

  int updates_;
  Aggregator heard_{choices().aggregator};
};

}  // namespace

void add_broadcast_gossip(StrategyRegistry& registry) {
  registry.add(
      {"b-gossip",
       "At each contact, takes one step on its own data and broadcasts its model to all in range. "
       "Once it has heard enough models, it replaces its own with their mean.",
       "",
       Learner::parameters() + aggregator_parameter() +
           Schema{{"updates", Type::kInteger, "10", "The models that it waits for.", kCount}}},
      {.make_device = make<BroadcastGossip>(),
       .kind = ContactStrategy{.needs_equal_sizes = true,
                               .sends_models = true,
                               .broadcasts = true,
                               .models_gathered = [](const Settings& settings, int /*devices*/) {
                                 return settings.count("updates");
                               }}});
}

}  // namespace starling
