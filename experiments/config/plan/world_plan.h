#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "devices/runtime/meeting_rules.h"
#include "devices/runtime/simulated_host.h"
#include "experiments/config/devices/device_table.h"
#include "sim/network/network.h"

namespace starling {

struct ServerPlan : ServerPlace {
  DeviceId like = kNobody;  ///< The device whose strategy and profile it takes.
  bool is_leading = true;   ///< It is nobody's client.
};

/// A run's servers. Their ids follow those of the devices.
struct Federation {
  std::vector<ServerPlan> servers;
  std::vector<DeviceId> clients;  ///< All the devices of federated strategies, in rising order.
  int server_size = 0;            ///< Of the servers' model.
  /// The updates that make one of its rounds. It is 0 unless its server is asynchronous.
  std::int64_t updates_in_a_round = 0;
  std::optional<Time> server_step_time;
  std::optional<double> server_speed;
  NodeCapacity server_capacity;
  NodeCapacity edge_capacity;  ///< Of a server that is the client of another.
  NetworkSettings backhaul;    ///< Of the links between servers.
};

/// Who there is, and how they meet and talk.
struct WorldPlan {
  std::shared_ptr<const DeviceTable> devices;
  std::vector<std::string> strategy_names;
  std::map<std::string, int> devices_by_strategy;
  Federation federation;
  Pace pace = Pace::kContacts;
  bool has_broadcasts = false;
  std::optional<Pretraining> pretraining;
  Fault fault;
  std::set<DeviceId> faulty;

  std::shared_ptr<const ContactPlan> contacts;
  MeetingRules meeting_rules;
  DurationKnowledge duration_knowledge;
  AvailabilityPlan availability;
  double crash_chance = 0;
  NetworkSettings network;
  std::optional<RadioModel> radio;
  int full_bits = 32;
  Privacy privacy;
  /// Under privacy for examples, each set of several devices that hold one same example.
  std::vector<std::vector<DeviceId>> co_holders;
  std::int64_t units_of_privacy = 0;  ///< The clients, or the examples that devices hold.
  bool has_timed_contacts = false;
  bool has_links = false;  ///< Permanent ones.

  bool has_server() const { return !federation.servers.empty(); }
  bool is_server(DeviceId id) const { return id >= devices->count(); }
  const ServerPlan& server(DeviceId id) const {
    return federation.servers.at(id - devices->count());
  }
  std::vector<DeviceId> leading_servers() const;
  /// Whether some server is the client of another.
  bool has_tiers() const { return leading_servers().size() < federation.servers.size(); }
  /// Devices and servers.
  int nodes() const { return devices->count() + static_cast<int>(federation.servers.size()); }
  /// A device's number, or "server", or among several "server-0", "server-1" and so on.
  std::string node_name(DeviceId id) const;
  bool has_only_clients() const { return std::ssize(federation.clients) == devices->count(); }
  bool has_rounds() const { return has_server() || has_links; }
  /// What a round is. It is the same for runs whose rounds can be compared, and empty if there are
  /// none.
  std::string kind_of_round() const;
  /// Whether any device sends anything but a greeting.
  bool has_senders() const;
  bool has_batteries() const;
  /// Whether no device is ever offline, and no message is lost.
  bool is_steady() const { return network.loss == 0 && !availability.open && !has_batteries(); }
  /// Whether any step takes time.
  bool has_timed_steps() const;
  /// Whether any message takes time.
  bool has_timed_links() const;
  /// Whether its rounds take no time, and nothing else moves the clock.
  bool stands_still() const;
  ContactSchedule open_contacts(std::uint64_t seed, Time stop) const;
};

}  // namespace starling
