#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "devices/api/device_setup.h"
#include "devices/runtime/energy_meter.h"
#include "experiments/catalog.h"
#include "experiments/config/devices/goal.h"
#include "experiments/config/devices/group_members.h"
#include "experiments/config/devices/per_device.h"
#include "models/data/partitions/local_test.h"
#include "models/privacy/privacy.h"
#include "sim/network/flows.h"

namespace starling {

/// The keys of one group in `devices`, for a model with `largest_size` sizes.
Schema device_group_schema(int largest_size);

/// A config's `devices`. It holds the groups, and works out a device only when asked.
class DeviceTable {
 public:
  /// What groups fall back on, and are checked against.
  struct Surroundings {
    const Catalog* catalog = nullptr;
    const Dataset* data = nullptr;
    int largest_size = 0;
    std::uint64_t seed = 0;
    const ContactPlan* contacts = nullptr;
    Node strategy;
    Node train;  ///< As written, since its defaults depend on each group's optimizer.
    Node partition;
    double local_test = 0;
    Privacy privacy;
    /// Reads the `model` of a group, and gives its size. It serves only while the table is made.
    std::function<int(Settings& group)> add_model;
  };

  DeviceTable(const Node& given, Surroundings surroundings);

  int count() const { return count_; }
  const Node& resolved() const { return resolved_; }

  const Roster& roster() const { return roster_; }
  /// For further files to be joined to the devices.
  Roster& roster() { return roster_; }

  /// The place of its group in the config.
  int group_number(DeviceId id) const { return members_.group_of(id); }
  const Chosen<Strategy>& strategy(DeviceId id) const;
  const TrainSettings& train(DeviceId id) const;
  int size(DeviceId id) const {
    return group_of(id).own_model > 0 ? group_of(id).own_model
                                      : static_cast<int>(number(id, &Group::size));
  }
  Time step_time(DeviceId id) const { return static_cast<Time>(number(id, &Group::step_time)); }
  NodeCapacity capacity(DeviceId id) const;
  const SharedChoices& choices(DeviceId id) const {
    return group_of(id).choices[group_of(id).strategy.options.pick(member(id))];
  }
  double speed(DeviceId id) const { return number(id, &Group::speed); }
  EnergyRates energy(DeviceId id) const;
  bool counts_energy() const { return counts_energy_; }
  /// The data's user whose examples it holds, or -1.
  int owner(DeviceId id) const;
  /// The same, if users have test examples of their own.
  int user(DeviceId id) const;
  /// The SHA-256 of each file that it read, by path.
  const std::map<std::string, std::string>& inputs() const { return inputs_; }
  /// All that its partition gives it.
  ExampleIds dealt_examples(DeviceId id) const;
  /// Those of them that it trains on.
  ExampleIds examples(DeviceId id) const { return local_split(id).train; }
  LocalSplit local_split(DeviceId id) const;
  /// The training examples that no device holds out.
  ExampleIds trainable() const { return local_test_.trainable(*around_.data); }
  /// Whether its strategy or its selector reacts to computed values, and so cannot run dry.
  bool reads_values(DeviceId id) const;
  Labels goal(DeviceId id) const;
  /// All of it but what only a running world knows, such as the host.
  DeviceSetup setup(DeviceId id) const;

 private:
  /// One value for each option of a group's key.
  template <class Value>
  struct Varied {
    Options options;
    std::vector<Value> values;

    const Value& at(const Member& member) const { return values[options.pick(member)]; }
  };

  struct Group {
    Varied<Chosen<Strategy>> strategy;
    Varied<TrainSettings> train;
    Varied<std::size_t> partition;
    Varied<Goal> goal;
    std::vector<SharedChoices> choices;  ///< One for each strategy.
    int own_model = 0;                   ///< Its size, if it has one.
    Spread size, power, max_bits, step_time, speed, uplink, downlink;
    Spread compute_watts, send_energy, receive_energy, battery;
  };

  /// Devices with equal partition settings share one split, whatever their groups.
  struct SharedPartition {
    Chosen<PartitionMaker> chosen;
    int members = 0;
    Partition examples;
  };

  bool deals_to_users() const;
  std::optional<int> devices_in_files() const;
  void name_devices(const std::vector<Settings>& groups);
  NamedEntries users_to_join(bool go_in_order) const;
  void join_users(SharedPartition& partition, const std::vector<DeviceId>& devices);
  void read_numbers(Settings& settings, int number);
  void read_choices(Settings& settings, Group& group);
  std::size_t share_partition(Chosen<PartitionMaker> chosen);
  /// All groups share one server, so a federated strategy takes those of its keys that it leaves
  /// out from the config's own.
  Node with_servers_keys(const Node& strategy, const std::string& path) const;
  void make_partitions();

  const Group& group_of(DeviceId id) const { return groups_[members_.group_of(id)]; }
  Member member(DeviceId id) const { return {around_.seed, id, members_.place_of(id)}; }
  double number(DeviceId id, Spread Group::* key) const {
    return (group_of(id).*key).at(member(id));
  }

  Surroundings around_;
  int count_ = 0;
  Node resolved_;
  bool counts_energy_ = false;
  std::map<std::string, std::string> inputs_;
  Roster roster_;
  bool are_users_placed_ = false;
  GroupMembers members_;
  std::vector<Group> groups_;
  std::vector<SharedPartition> partitions_;
  std::vector<int> place_in_partition_;  ///< Under `natural`, its user, or -1.
  LocalTest local_test_;
};

/// Reads a strategy's codecs, `aggregator`, `selection` and `secure_aggregation`, and resolves them
/// in its settings.
SharedChoices read_shared_choices(Chosen<Strategy>& strategy, const Catalog& catalog,
                                  const Privacy& privacy);

/// Whether a parameter of a federated strategy is one of its server.
bool is_of_the_server(const Strategy& strategy, const std::string& parameter);

}  // namespace starling
