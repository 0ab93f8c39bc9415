#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "devices/device.h"
#include "sim/engine/channel.h"

namespace starling {

using Inbox = Channel<Reply>;

/// The node that a federated strategy adds. It has a permanent link to each client, and no data.
class Server : public Device {
 public:
  explicit Server(const DeviceSetup& setup);

  /// Runs from time 0 until the run stops.
  virtual Task<> run() = 0;

 protected:
  int client_count() const;
  /// `count` clients, drawn without replacement.
  std::vector<DeviceId> draw_clients(int count);

  /// Sends a request. Its reply will come from next_reply().
  void ask(DeviceId client, const Message& request);
  /// The next request to end. Empty when none is open, or when the deadline has passed.
  Task<std::optional<Reply>> next_reply(Time deadline = kNever);
  /// Gives up on all open requests, cutting what is on the air.
  void hang_up();

  /// Counts a round, which may evaluate the model or stop the run.
  Task<> finish_round();

 private:
  std::shared_ptr<Inbox> inbox_;
  std::int64_t open_requests_ = 0;
};

}  // namespace starling
