#include <utility>

#include "sim/contacts/contacts.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

class Star final : public ContactPlan {
 public:
  explicit Star(Settings settings) : settings_(std::move(settings)) {}

  ContactSchedule open(const ContactContext& context) const override {
    if (context.has_server) {
      if (settings_.has("hub")) settings_.fail("hub", "cannot be set: the server is the hub");
      return {};  // A server has its own link to each client.
    }
    const DeviceId hub = settings_.has("hub") ? settings_.count("hub") : 0;
    if (hub >= context.devices) {
      settings_.fail("hub", text("is {}, but the last device is {}", hub, context.devices - 1));
    }
    return {.links = [hub, devices = context.devices](std::int64_t /*round*/) {
      std::vector<Edge> edges;
      for (DeviceId leaf = 0; leaf < devices; ++leaf) {
        if (leaf != hub) edges.emplace_back(hub, leaf);
      }
      return edges;
    }};
  }

 private:
  Settings settings_;
};

}  // namespace

void add_topology_contacts(ContactRegistry& registry) {
  registry.add({.name = "star",
                .summary = "A permanent link from every device to a hub: the server if there is "
                           "one, otherwise a device, which meets each of the others once a round.",
                .parameters = {{"hub",
                                Type::kInteger,
                                kUnset,
                                "The device in the middle when there is no server; 0 if not given.",
                                {.max = kMaxDevices}}}},
               [](const Settings& settings) { return std::make_shared<Star>(settings); });
}

}  // namespace starling
