#include "devices/api/learner.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

struct ModelRequest {
  static constexpr std::string_view kName = "model_request";
};

struct ServersModel {
  static constexpr std::string_view kName = "global_model";
  Weights model;
};

struct Upload {
  static constexpr std::string_view kName = "update";
  Weights model;
};

struct Receipt {
  static constexpr std::string_view kName = "acknowledgement";
};

class MobileClient final : public Exchanger {
 public:
  using Exchanger::Exchanger;

 private:
  Task<Verdict> exchange(Contact contact) override {
    if (profile().examples() == 0) co_return declined("no_data");
    if (contact.peer().size != size()) co_return declined("size");
    const Message request = outline_of(ModelRequest{});
    const Message upload = outline_of(Upload{model_});
    const Time fetching = later(contact.time_to_send(request), contact.time_to_receive(upload));
    if (!contact.fits(later(later(fetching, time_for(1)), contact.time_to_send(upload))))
      co_return declined("time");

    // A greeting does not say who is a server, so all others refuse this.
    const auto reply = co_await contact.ask<ServersModel>(ModelRequest{});
    if (!reply) co_return contact.is_open() ? declined("no_server") : kBrokenOff;
    model_ = reply->model;
    co_await own_step();
    const auto receipt = co_await contact.ask<Receipt>(Upload{model_});
    co_return receipt ? kCompleted : kBrokenOff;
  }
};

class MobileServer final : public Device {
 public:
  explicit MobileServer(const DeviceSetup& setup)
      : Device(setup),
        updates_(setup.settings->has("updates") ? setup.settings->count("updates")
                                                : setup.partners) {}

  Task<std::optional<Message>> serve(Contact contact, Message request) override {
    if (request.as<ModelRequest>()) co_return pack(ServersModel{model_});
    const std::optional<Upload> upload = request.as<Upload>();
    if (!upload) co_return co_await Device::serve(contact, request);
    uploads_.add(upload->model);
    if (uploads_.count() >= updates_) model_ = *uploads_.take();
    co_return pack(Receipt{});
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
               {.make_device = make<MobileClient>(),
                .kind = ContactStrategy{.sends_models = true, .partner = "fl-server"},
                .is_evaluated = false});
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
       .kind = ContactStrategy{.sends_models = true,
                               .partner = "fl-client",
                               .models_gathered = [](const Settings& settings, int devices) {
                                 return settings.has("updates") ? settings.count("updates")
                                                                : devices;
                               }}});
}

}  // namespace starling
