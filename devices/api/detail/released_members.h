#pragma once

#include "devices/api/message.h"
#include "sim/engine/task.h"

// Members that 0.1.0 offered. Only its headers, which are under released/, define those that are
// `auto`, so code that includes just today's API cannot call them.

namespace starling::detail {

class ReleasedDevice {
 public:
  virtual ~ReleasedDevice() = default;

  /// The simulator drives RoundDevice, FreeDevice and Server through these.
  virtual Task<> on_round();
  virtual void after_round() {}
  virtual Task<> run();

 protected:
  auto& neighbours() const;
  auto draw_neighbours(int count);
  auto send(DeviceId neighbour, const Message& message) const;
  auto ask_neighbour(DeviceId neighbour, Message request) const;
  auto finish_iteration() const;
};

class ReleasedServer {
 protected:
  auto& clients() const;
  auto client_count() const;
  auto draw_clients(int count);
  auto& profile_of(DeviceId client) const;
  auto open_requests() const;
  auto ask(DeviceId client, const Message& request);
  auto next_reply(Time deadline = kNever);
  auto hang_up();
};

}  // namespace starling::detail
