#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <algorithm>
#include <set>
#include "devices/meeting_rules.h"
#include "devices/runtime/services.h"
#include "experiments/catalog.h"
#include "experiments/config/device_table.h"
#include "models/problem.h"
#include "sim/network/network.h"

namespace starling {

/// One run, read and checked. Nothing in it changes while the run goes on.
struct Plan {
  std::string name;
  Node resolved;            ///< A config that runs as it is, with every default filled in.
  std::string fingerprint;  ///< A hash of all that decides the results.
  std::map<std::string, std::string> inputs;
  std::vector<std::string> plugins;  ///< The paths of those that it uses.
  std::string plugin_hashes;

  Problem problem;
  std::shared_ptr<const DeviceTable> devices;
  std::vector<std::string> strategy_names;
  std::vector<DeviceId> clients;  ///< The devices of the federated strategy, if there is one.
  NodeCapacity server_capacity;
  std::map<std::string, int> devices_by_strategy;
  Pace pace = Pace::kContacts;
  bool has_broadcasts = false;
  std::optional<Pretraining> pretraining;
  Fault fault;
  std::set<DeviceId> faulty;
  std::vector<DeviceId> evaluated;  ///< In order.

  std::shared_ptr<const ContactPlan> contacts;
  MeetingRules meeting_rules;
  AvailabilityPlan availability;
  double crash_chance = 0;
  NetworkSettings network;
  int full_bits = 32;

  Time evaluate_every = kNever;
  std::optional<std::int64_t> evaluate_every_rounds;
  std::vector<std::pair<std::string, Labels>> label_groups;
  std::optional<bool> measure_consensus;
  Time stop_time = kNever;  ///< As given, or else the end of the contacts.
  std::optional<std::int64_t> stop_rounds;
  std::optional<double> stop_accuracy;

  ComputeSettings compute;
  std::optional<bool> batch;
  std::optional<double> batch_memory;
  std::optional<int> side_by_side;
  std::optional<int> threads;
  std::optional<double> memory_limit;
  bool write_transfers = false;
  bool write_models = false;
  bool write_unevaluated_devices = true;
  bool write_partition = false;
  std::optional<double> target_accuracy;
  Time checkpoint_every = 0;
  std::int64_t most_final_state = 0;  ///< In bytes. A larger one is not kept.

  bool has_server() const { return !clients.empty(); }
  /// Whether any message takes time.
  bool has_timed_links() const;
  DeviceId server_id() const { return devices->count(); }
  int nodes() const { return devices->count() + (has_server() ? 1 : 0); }
  /// "server", or the number.
  std::string node_name(DeviceId id) const;
  bool is_evaluated(DeviceId id) const { return std::ranges::binary_search(evaluated, id); }
  ContactSchedule open_contacts() const;
};

/// Turns configs into plans. The runs of a sweep share the data and the traces that it has loaded.
class Planner {
 public:
  explicit Planner(const Catalog& catalog) : catalog_(&catalog) {}

  /// Throws an InputError for anything that would stop the run from starting.
  Plan plan(const Node& config);

 private:
  void read_problem(Settings& top, Plan& plan);
  void read_contacts(Settings& top, Plan& plan);
  void read_data(Settings& top, Plan& plan);
  void read_devices(Settings& top, Plan& plan) const;

  const Catalog* catalog_;
  std::map<std::string, std::shared_ptr<const Dataset>> datasets_;
  std::map<std::string, std::shared_ptr<const ContactPlan>> contacts_;
  std::map<std::string, Architecture> architectures_;
};

}  // namespace starling
