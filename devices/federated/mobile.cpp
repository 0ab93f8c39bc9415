#include "devices/families.h"
#include "devices/learner.h"
#include "devices/runtime/services.h"

namespace starling {
namespace {

class MobileClient final : public Learner {
 public:
  using Learner::Learner;

  Task<> on_contact(Contact contact) override {
    return repeat([this, contact] { return exchange(contact); });
  }

 private:
  Task<Verdict> exchange(Contact contact) {
    if (profile().examples() == 0) co_return declined("no_data");
    if (contact.peer().size != size()) co_return declined("size");
    const Message request{.kind = MessageKind::kModelRequest};
    Message upload{.kind = MessageKind::kUpdate, .parts = {outline(size())}};
    const Time fetching = later(contact.time_to_send(request), contact.time_to_receive(upload));
    if (!contact.fits(later(later(fetching, time_for(1)), contact.time_to_send(upload))))
      co_return declined("time");

    // A greeting does not say who is a server, so all others refuse this.
    const std::optional<Message> reply = co_await contact.ask(request);
    if (!reply) co_return declined("no_server");
    model_ = reply->part();
    co_await own_step();
    upload.parts = {packed(model_)};
    const std::optional<Message> receipt = co_await contact.ask(std::move(upload));
    co_return receipt ? kCompleted : kBrokenOff;
  }
};

class MobileServer final : public Device {
 public:
  explicit MobileServer(const DeviceSetup& setup)
      : Device(setup),
        updates_(setup.settings->has("updates") ? setup.settings->count("updates")
                                                : services().devices_by_strategy["fl-client"]) {}

  Task<std::optional<Message>> serve(Contact contact, Message request) override {
    Message reply{.kind = MessageKind::kAcknowledgement};
    if (request.kind == MessageKind::kModelRequest) {
      reply = {.kind = MessageKind::kGlobalModel, .parts = {packed(model_)}};
    } else if (request.kind == MessageKind::kUpdate) {
      uploads_.add(request.part());
      if (uploads_.count() >= updates_) model_ = *uploads_.take();
    } else {
      co_return co_await Device::serve(contact, request);
    }
    co_return reply;
  }

 private:
  int updates_;
  Aggregator uploads_{choices().aggregator};
};

}  // namespace

void add_mobile_federated(StrategyRegistry& registry) {
  registry.add({"fl-client",
                "On meeting an fl-server, fetches its model, takes one step on its own data, and "
                "uploads the result. It is not evaluated.",
                "", Learner::parameters()},
               {.make_device = make<MobileClient>(), .is_evaluated = false});
  registry.add(
      {"fl-server",
       "An ordinary device, which may move. Once enough models have come from fl-clients, it "
       "replaces its own with their mean.",
       "",
       aggregator_parameter() +
           Schema{{"updates", Type::kInteger, kUnset,
                   "The models that it waits for; by default, as many as there are fl-clients.",
                   kCount}}},
      {.make_device = make<MobileServer>(),
       .passing_models = [](const Settings& settings, int devices) {
         return PassingModels{.gathered =
                                  settings.has("updates") ? settings.count("updates") : devices};
       }});
}

}  // namespace starling
