#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <set>
#include "devices/device.h"
#include "sim/engine/channel.h"

namespace starling {

using Inbox = Channel<Reply>;

/// The node that a federated strategy adds. It has a permanent link to each client, and no data.
class Server : public Device {
 public:
  explicit Server(const DeviceSetup& setup);

 protected:
  const std::vector<DeviceId>& clients() const;
  int client_count() const;
  /// `count` clients that are online and have no open request, drawn without replacement. There may
  /// be fewer. If no request is open either, it waits until there is one.
  Task<std::vector<DeviceId>> draw_clients(int count);
  const Profile& profile_of(DeviceId client) const;
  const std::optional<Compression>& codec() const override { return choices().downlink; }
  int open_requests() const { return static_cast<int>(asked_.size()); }
  std::int64_t round() const { return round_; }
  /// Sends a request, one at a time to each client. Its reply will come from next_reply().
  void ask(DeviceId client, const Message& request);
  /// The next request to end. Empty when none is open, or when the deadline has passed.
  Task<std::optional<Reply>> next_reply(Time deadline = kNever);
  /// Gives up on all open requests, cutting what is on the air.
  void hang_up();

  /// Counts a round, which may evaluate the model or stop the run.
  Task<> finish_round();

 private:
  std::shared_ptr<Inbox> inbox_;
  std::set<DeviceId> asked_;
  std::int64_t round_ = 0;
};

}  // namespace starling
