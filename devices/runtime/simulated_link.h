#pragma once

#include "devices/runtime/broadcasts.h"
#include "devices/runtime/link_rounds.h"
#include "devices/runtime/links.h"

namespace starling {

/// The simulated network, as all a run's devices see it.
class SimulatedLink final : public DeviceLink {
 public:
  SimulatedLink(Services& services, Links& links, LinkRounds& rounds, int full_bits)
      : services_(&services), links_(&links), rounds_(&rounds), full_bits_(full_bits) {}

  int full_bits() const override { return full_bits_; }

  void send(DeviceId from, DeviceId neighbour, const Message& message) override {
    rounds_->send(from, neighbour, message);
  }
  std::unique_ptr<OpenRequests> open_requests(DeviceId from) override {
    return links_->open_requests(from);
  }
  Task<> broadcast(DeviceId from, Message message) override {
    if (services_->broadcasts == nullptr)
      throw std::invalid_argument(
          "it broadcasts, but its ContactStrategy does not set `broadcasts`");
    return services_->broadcasts->broadcast(from, std::move(message));
  }

  const std::vector<DeviceId>& neighbours(DeviceId device) const override {
    return rounds_->neighbours(device);
  }
  const Profile& profile_of(DeviceId client) const override {
    return services_->population->at(client).profile();
  }
  bool is_online(DeviceId client) const override { return services_->presence->is_online(client); }
  Task<> wait_for_any_to_return() override { co_await services_->presence->wait_for_return(); }

 private:
  Services* services_;
  Links* links_;
  LinkRounds* rounds_;
  int full_bits_;
};

}  // namespace starling
