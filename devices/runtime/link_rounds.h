#pragma once

#include <map>
#include "devices/runtime/parcel.h"
#include "devices/runtime/services.h"
#include "sim/contacts/contacts.h"

namespace starling {

/// Drives the strategies that work on a graph of permanent links as a whole, in rounds or freely.
class LinkRounds {
 public:
  explicit LinkRounds(Services& services) : services_(&services) {}

  void start(ContactSchedule schedule, bool in_rounds);
  void on_presence(DeviceId id, bool online);
  /// Starts a server, or a device that runs freely.
  void launch(DeviceId id);

  const std::vector<DeviceId>& neighbours(DeviceId id) const;
  void send(DeviceId from, DeviceId to, const Message& message);
  void count_iteration();

  bool is_stalled() const { return stalled_; }
  std::int64_t occurred() const { return occurred_; }
  std::int64_t opened() const { return opened_; }

 private:
  struct Link {
    std::optional<Network::LinkId> id;
    std::array<Ledger::Entry, 2> sides;  ///< The device with the lower id has the first.
    std::array<detail::RecycledList<Parcel>, 2> parcels;  ///< Those that each side has on the way.
  };

  void arrive(Link& link, DeviceId from, DeviceId to, bool intact);
  /// Gives the number of messages that it cut.
  int close(Link& link);
  void next_graph();
  void schedule_round();
  void start_round();
  Task<> take_part(SharedDevice device);
  void settle(int activities);

  Services* services_;
  ContactSchedule schedule_;

  bool stalled_ = false;  ///< Everyone is offline.
  std::int64_t round_ = 0;
  std::int64_t iterations_ = 0;
  std::int64_t occurred_ = 0;
  std::int64_t opened_ = 0;
  std::int64_t activities_ = 0;
  std::vector<std::vector<DeviceId>> neighbours_;
  std::vector<std::vector<DeviceId>> sorted_neighbours_;
  std::vector<SharedDevice> taking_part_;
  std::map<Edge, Link> links_;
};

}  // namespace starling
