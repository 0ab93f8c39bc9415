// Public API.
#pragma once

#include <map>

#include "devices/api/device.h"

// Devices that work on a graph of permanent links as a whole.

namespace starling {

/// The devices that one shares a permanent link with.
class Neighbours {
 public:
  const std::vector<DeviceId>& neighbours() const {
    return device_->link().neighbours(device_->id());
  }
  /// Up to `count` of them, drawn without replacement.
  std::vector<DeviceId> draw_neighbours(int count) const;

 protected:
  explicit Neighbours(Device& device) : device_(&device) {}

  Device* device_;
};

/// What a RoundDevice may do in a round.
class Round : public Neighbours {
 public:
  /// It lands before the round ends, unless it is lost or cut.
  void send(DeviceId neighbour, const Message& message) const {
    device_->link().send(device_->id(), neighbour, message);
  }
  void send_to_all(const Message& message) const {
    for (const DeviceId neighbour : neighbours()) send(neighbour, message);
  }

 private:
  friend class RoundDevice;
  using Neighbours::Neighbours;
};

/// Acts once a round, in step with all the others that are online.
class RoundDevice : public Device {
 public:
  static constexpr Pace kPace = Pace::kRounds;

  explicit RoundDevice(const DeviceSetup& setup);

  // The simulator calls these two.
  Task<> begin_round() { return start_round(Round(*this)); }
  void conclude_round() {
    for (auto& [sender, message] : received_) message.complete_from(model_);
    end_round(std::exchange(received_, {}));
  }

 protected:
  /// By sender, and then in the order in which they came.
  using Received = std::multimap<DeviceId, Message>;

  virtual Task<> start_round(Round round) = 0;
  /// Runs when every start_round() has ended and all that they sent has landed.
  virtual void end_round(const Received& received) = 0;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it needs contacts.
  Task<> broadcast(Message) const = delete;

 private:
  Task<> on_contact(Contact contact) final { return Device::on_contact(std::move(contact)); }
  void on_message(DeviceId from, const Message& message) final { received_.emplace(from, message); }

  Received received_;
};

/// What a FreeDevice may do.
class Neighbourhood : public Neighbours {
 public:
  /// Has a neighbour serve a request. Empty if it refuses or is offline, or a message is lost.
  template <MessageStruct Answer, MessageStruct Request>
  Task<std::optional<Answer>> ask(DeviceId neighbour, const Request& request) const {
    return detail::ask_for<Answer>(ask(*this, neighbour, device_->pack(request)));
  }
  Task<std::optional<Message>> ask(DeviceId neighbour, Message request) const {
    return ask(*this, neighbour, std::move(request));
  }
  /// As many of these as there are devices make a round.
  Task<> finish_iteration() const { return finish_iteration(*this); }

 private:
  friend class FreeDevice;
  using Neighbours::Neighbours;

  // These take a copy, since they may outlast the one that they were called on.
  static Task<std::optional<Message>> ask(Neighbourhood own, DeviceId neighbour, Message request);
  static Task<> finish_iteration(Neighbourhood own);
};

/// Acts at its own pace, from its birth until the run stops.
class FreeDevice : public Device, public SelfDriven {
 public:
  static constexpr Pace kPace = Pace::kFree;

  explicit FreeDevice(const DeviceSetup& setup);

 protected:
  virtual Task<> run_freely(Neighbourhood around) = 0;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it needs contacts.
  Task<> broadcast(Message) const = delete;

 private:
  Task<> on_contact(Contact contact) final { return Device::on_contact(std::move(contact)); }
  Task<> run() final { return run_freely(Neighbourhood(*this)); }
};

/// The catalog's entry for a RoundDevice or a FreeDevice.
template <class Kind>
Strategy graph_strategy(GraphStrategy traits = {}) {
  traits.pace = Kind::kPace;
  return {.make_device = make<Kind>(), .kind = traits};
}

}  // namespace starling
