#include "experiments/config/devices/device_table.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "models/data/task_setting.h"
#include "sim/contacts/device_names.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// The same keys, each free to be a map that spreads values over the group.
Schema spreadable(Schema schema) {
  for (Parameter& parameter : schema) {
    if (parameter.name != "count") parameter.type = Type::kStructure;
  }
  return schema;
}

Node overlaid(const Node& base, const Node& changes) {
  if (!base.is_map() || !changes.is_map()) return changes;
  Node result = base;
  result.where = changes.where;
  for (const Node& item : changes.items) result.set(item.key, item);
  return result;
}

}  // namespace

Schema device_group_schema(int largest_size) {
  using enum Type;
  const std::string largest = std::to_string(largest_size);
  return {
      {"count", kInteger, kUnset, "Devices in the group; by default, the rest of the trace's.",
       from_to(1, kMaxDevices)},
      {"names", kStructure, kUnset,
       "Patterns of the names of its devices, such as 'rsu*', in the contacts or the data."},
      {"strategy", kStructure, kUnset, "Replaces the config's strategy."},
      {"train", kStructure, kUnset, "Keys that replace those of the config's train."},
      {"partition", kStructure, kUnset, "Replaces data.partition."},
      {"model", kStructure, kUnset, "Replaces the config's model."},
      {"goal", kStructure, "all",
       "The labels that it wants and is scored on: all, own, a list, or {own_plus: N}."},
      {"size", kInteger, largest, "Its model's width level.", from_to(1, 1.0 * largest_size)},
      {"power", kInteger, largest, "The largest size that it trains for another; 0 is none.",
       from_to(0, 1.0 * largest_size)},
      {"max_bits", kInteger, "64", "The most bits a number that it accepts.", from_to(1, 64)},
      {"step_time", kTime, "0", "The virtual time of one gradient step."},
      {"speed", kCompute, "unlimited", "A step also takes its FLOPs over this.", kPositive,
       one_of("unlimited")},
      {"uplink", kRate, "unlimited", "Shared by all that it sends.", kPositive, {"unlimited"}},
      {"downlink", kRate, "unlimited", "Shared by all that it receives.", kPositive, {"unlimited"}},
      {"compute_watts", kPower, "0", "What it draws while it computes."},
      {"send_energy", kEnergy, "0", "For each byte that it sends."},
      {"receive_energy", kEnergy, "0", "For each byte that it receives."},
      {"battery", kEnergy, "unlimited", "Once this is spent, it is offline for good.", kPositive,
       one_of("unlimited")}};
}

DeviceTable::DeviceTable(const Node& given, Surroundings surroundings)
    : around_(std::move(surroundings)) {
  const Schema schema = spreadable(device_group_schema(around_.largest_size));
  std::vector<Settings> groups;
  if (!given.is_list()) groups.emplace_back(given, schema, "devices");
  for (std::size_t i = 0; given.is_list() && i < given.items.size(); ++i) {
    groups.emplace_back(given.items[i], schema, text("devices.{}", i));
  }
  if (groups.empty()) throw InputError(given.where, "devices must have at least one group");
  count_ = GroupMembers::total(groups, devices_in_files());
  name_devices(groups);
  members_ = GroupMembers(groups, roster_, count_);
  groups_.resize(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) read_choices(groups[i], groups_[i]);
  make_partitions();
  members_.require_names_where_needed(groups, roster_);

  resolved_ = Node::list();
  for (int i = 0; i < std::ssize(groups); ++i) {
    read_numbers(groups[i], i);
    groups[i].resolve("count", Node::scalar(std::to_string(members_.count(i))));
    resolved_.items.push_back(groups[i].resolved());
  }
  if (groups.size() == 1) resolved_ = groups.front().resolved();
  local_test_ = LocalTest(*around_.data, around_.local_test, around_.seed, count_,
                          [this](DeviceId id) { return dealt_examples(id); });
}

bool DeviceTable::deals_to_users() const {
  return around_.partition.find("kind")->is("natural") && !around_.data->users.empty();
}

std::optional<int> DeviceTable::devices_in_files() const {
  const std::optional<int> in_contacts = around_.contacts->devices();
  if (!deals_to_users()) return in_contacts;
  const auto users = static_cast<int>(around_.data->users.size());
  if (!in_contacts) return users;
  const std::map<std::string, DeviceId> ids = around_.contacts->ids(*in_contacts);
  const Node* match = around_.partition.find("match");
  const auto shared = static_cast<int>(std::ranges::count_if(
      users_to_join(false).names, [&](const std::string& name) { return ids.contains(name); }));
  const bool go_by_name = shared > 0 && (match == nullptr || match->is("name"));
  return go_by_name ? users + *in_contacts - shared : std::max(users, *in_contacts);
}

void DeviceTable::name_devices(const std::vector<Settings>& groups) {
  roster_ = Roster(count_);
  const std::map<std::string, std::string> files = around_.contacts->inputs();
  roster_.enter(files.empty() ? "the contacts" : files.begin()->first,
                around_.contacts->ids(count_));
  if (!deals_to_users() || GroupMembers::are_all_found(groups, roster_, count_)) return;
  std::vector<DeviceId> all(count_);
  std::iota(all.begin(), all.end(), 0);
  const Node* match = around_.partition.find("match");
  roster_.join(users_to_join(match != nullptr && match->is("order")), all);
  are_users_placed_ = true;
}

NamedEntries DeviceTable::users_to_join(bool go_in_order) const {
  NamedEntries users{.source = "the data", .go_in_order = go_in_order, .may_be_ids = false};
  for (const std::string& user : around_.data->users)
    users.names.push_back(DeviceNames::canonical(user));
  return users;
}

void DeviceTable::join_users(SharedPartition& partition, const std::vector<DeviceId>& devices) {
  const Settings& settings = partition.chosen.settings;
  NamedEntries users = users_to_join(settings.is("match", "order"));
  // Groups may have chosen among the users, who then have their devices.
  users.go_in_order = users.go_in_order && !are_users_placed_;
  const Join join = roster_.join(std::move(users), devices);
  if (join.is_by_name && !join.devices_left.empty() && !settings.is("match", "name")) {
    settings.fail("kind", text("is natural, but the data has no user for device {}{}. Use the same "
                               "names, or set 'match: name' to leave such devices without "
                               "examples, or 'match: order' if the names are unrelated",
                               join.devices_left, join.explanation()));
  }
  for (std::size_t i = 0; i < devices.size(); ++i)
    place_in_partition_[devices[i]] = join.entries[i];
  if (!settings.is("match", "name")) return;
  partition.members -= static_cast<int>(std::ranges::count(join.entries, Join::kNoEntry));
  if (partition.members == 0) settings.fail("match", "is name, but no user has a device's name");
}

void DeviceTable::read_numbers(Settings& settings, int number) {
  Group& group = groups_[number];
  const Schema schema = device_group_schema(around_.largest_size);
  const auto read = [&](const std::string& name) {
    Spread spread(settings.node(name), *std::ranges::find(schema, name, &Parameter::name),
                  settings.path(name));
    settings.resolve(name, spread.resolved());
    if (spread.has_file()) spread.read_file(members_.devices_of(number), roster_, inputs_);
    return spread;
  };
  group.size = read("size");
  if (settings.has("model")) {
    if (!settings.is("size", std::to_string(around_.largest_size)))
      settings.fail("size",
                    "is a width of the config's model, and this group has its own; leave it out");
    group.own_model = around_.add_model(settings);
  }
  group.power = read("power");
  group.max_bits = read("max_bits");
  group.step_time = read("step_time");
  group.uplink = read("uplink");
  group.downlink = read("downlink");
  group.speed = read("speed");
  group.compute_watts = read("compute_watts");
  group.send_energy = read("send_energy");
  group.receive_energy = read("receive_energy");
  group.battery = read("battery");
  const bool spends = !settings.is("compute_watts", "0") || !settings.is("send_energy", "0") ||
                      !settings.is("receive_energy", "0");
  if (!spends && !settings.is("battery", "unlimited"))
    settings.fail("battery", "needs compute_watts, send_energy or receive_energy to drain it");
  counts_energy_ = counts_energy_ || spends;
}

void DeviceTable::read_choices(Settings& settings, Group& group) {
  const auto read = [&](const std::string& name, const Node& fallback, const auto& resolve) {
    const bool own = settings.has(name);
    Options options(own ? settings.node(name) : fallback, own ? settings.path(name) : name, name,
                    resolve);
    if (own) settings.resolve(name, options.resolved());
    return options;
  };
  const Catalog& catalog = *around_.catalog;
  if (!settings.has("strategy") && around_.strategy.is_null()) {
    throw InputError(around_.strategy.where,
                     "strategy is missing. 'starling list strategies' shows the choices");
  }
  group.strategy.options =
      read("strategy", around_.strategy, [&](const Node& option, const std::string& path) {
        group.strategy.values.push_back(
            catalog.strategies.choose(with_servers_keys(option, path), path));
        group.choices.push_back(
            read_shared_choices(group.strategy.values.back(), catalog, around_.privacy));
        return group.strategy.values.back().settings.resolved();
      });
  group.train.options =
      read("train", around_.train, [&](const Node& option, const std::string& path) {
        Settings train(overlaid(around_.train, option), train_schema(), path);
        group.train.values.push_back(
            read_train(train, catalog.optimizers, catalog.schedules, catalog.losses));
        return train.resolved();
      });
  group.partition.options =
      read("partition", around_.partition, [&](const Node& option, const std::string& path) {
        group.partition.values.push_back(share_partition(
            catalog.partitions.choose(option, settings.has("partition") ? path : "data." + path)));
        return partitions_[group.partition.values.back()].chosen.settings.resolved();
      });
  group.goal.options = read("goal", {}, [&](const Node& option, const std::string& path) {
    if (!option.is("all") && !has_class_labels(*around_.data)) {
      throw InputError(
          option.where,
          text("{} chooses among class labels, but in the task {} this data has none; leave it out",
               path, name_of(around_.data->task)));
    }
    group.goal.values.emplace_back(option, *around_.data, path);
    return option;
  });
}

Node DeviceTable::with_servers_keys(const Node& strategy, const std::string& path) const {
  const StrategyRegistry& strategies = around_.catalog->strategies;
  const Chosen<Strategy> own = strategies.choose(strategy, path);
  if (!own.maker->make_server || around_.strategy.is_null()) return strategy;
  const Chosen<Strategy> common = strategies.choose(around_.strategy, "strategy");
  if (!common.maker->make_server) return strategy;
  const Schema parameters = strategies.parameters_of(*own.description);
  Node merged = strategy.is_map() ? strategy : Node::map(strategy.where);
  if (!strategy.is_map()) merged.set("name", strategy);
  for (const Node& item : common.settings.resolved().items) {
    if (merged.find(item.key) == nullptr && is_of_the_server(*common.maker, item.key) &&
        is_of_the_server(*own.maker, item.key) &&
        std::ranges::count(parameters, item.key, &Parameter::name) > 0)
      merged.set(item.key, item);
  }
  return merged;
}

std::size_t DeviceTable::share_partition(Chosen<PartitionMaker> chosen) {
  const std::string wanted = to_flow_yaml(chosen.settings.resolved());
  for (std::size_t i = 0; i < partitions_.size(); ++i) {
    if (to_flow_yaml(partitions_[i].chosen.settings.resolved()) == wanted) return i;
  }
  partitions_.push_back({.chosen = std::move(chosen)});
  return partitions_.size() - 1;
}

void DeviceTable::make_partitions() {
  place_in_partition_.resize(count_);
  for (DeviceId id = 0; id < count_; ++id) {
    place_in_partition_[id] = partitions_[group_of(id).partition.at(member(id))].members++;
  }
  const auto is_natural = [](const SharedPartition& partition) {
    return partition.chosen.name() == "natural";
  };
  const auto natural = std::ranges::find_if(partitions_, is_natural);
  if (std::ranges::count_if(partitions_, is_natural) > 1)
    natural->chosen.settings.fail("match", "must be the same for all groups that hold users");
  if (natural != partitions_.end() && natural->members > 0 && !around_.data->users.empty()) {
    std::vector<DeviceId> devices;
    for (DeviceId id = 0; id < count_; ++id) {
      if (&partitions_[group_of(id).partition.at(member(id))] == &*natural) devices.push_back(id);
    }
    join_users(*natural, devices);
  }
  for (SharedPartition& partition : partitions_) {
    partition.examples = (*partition.chosen.maker)(
        partition.chosen.settings, {around_.data, std::max(partition.members, 1), around_.seed,
                                    count_, around_.contacts->districts(), &inputs_, &roster_});
  }
}

const Chosen<Strategy>& DeviceTable::strategy(DeviceId id) const {
  return group_of(id).strategy.at(member(id));
}

const TrainSettings& DeviceTable::train(DeviceId id) const {
  return group_of(id).train.at(member(id));
}

NodeCapacity DeviceTable::capacity(DeviceId id) const {
  return {number(id, &Group::uplink), number(id, &Group::downlink)};
}

EnergyRates DeviceTable::energy(DeviceId id) const {
  return {number(id, &Group::compute_watts), number(id, &Group::send_energy),
          number(id, &Group::receive_energy), number(id, &Group::battery)};
}

int DeviceTable::owner(DeviceId id) const {
  const bool is_a_user =
      partitions_[group_of(id).partition.at(member(id))].chosen.name() == "natural";
  return is_a_user ? place_in_partition_[id] : -1;
}

int DeviceTable::user(DeviceId id) const {
  return around_.data->test.by_user.empty() ? -1 : owner(id);
}

bool DeviceTable::reads_values(DeviceId id) const {
  const Chosen<Strategy>& chosen = strategy(id);
  return choices(id).selection.reads_values ||
         (chosen.maker->reads_values && chosen.maker->reads_values(chosen.settings));
}

LocalSplit DeviceTable::local_split(DeviceId id) const {
  return local_test_.split(dealt_examples(id));
}

ExampleIds DeviceTable::dealt_examples(DeviceId id) const {
  if (place_in_partition_[id] == Join::kNoEntry) return {};
  return partitions_[group_of(id).partition.at(member(id))].examples(place_in_partition_[id], id);
}

Labels DeviceTable::goal(DeviceId id) const {
  const Labels& fixed = group_of(id).goal.at(member(id)).fixed_labels();
  return fixed.empty() ? setup(id).goal : fixed;
}

DeviceSetup DeviceTable::setup(DeviceId id) const {
  Profile profile{.size = size(id),
                  .power = static_cast<int>(number(id, &Group::power)),
                  .max_bits = static_cast<int>(number(id, &Group::max_bits)),
                  .step_time = step_time(id),
                  .label_counts = std::vector<std::int64_t>(around_.data->classes),
                  .speed = speed(id)};
  for (const ExampleId example : examples(id)) {
    ++profile.label_counts[around_.data->train.labels[example]];
  }
  profile.batch = train(id).batch_size == kFullBatch
                      ? profile.examples()
                      : std::min(train(id).batch_size, profile.examples());
  Labels goal = group_of(id)
                    .goal.at(member(id))
                    .labels(profile.label_counts, random_key(around_.seed, "goal labels", id));
  return {.id = id,
          .profile = std::move(profile),
          .train = train(id),
          .goal = std::move(goal),
          .settings = &strategy(id).settings,
          .choices = &choices(id),
          .strategy = strategy(id).maker,
          .classifies = around_.data->task == TaskKind::kClassification};
}

}  // namespace starling
