#include "experiments/config/devices/group_members.h"

#include <fnmatch.h>

#include <algorithm>
#include <numeric>

#include "sim/contacts/device_names.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr int kNoGroup = -1;

std::vector<std::string> name_patterns_of(const Settings& group) {
  const Node& given = group.node("names");
  std::vector<std::string> patterns;
  for (const Node& item : given.is_list() ? given.items : std::vector{given})
    patterns.push_back(item.is_scalar() ? DeviceNames::canonical(item.text) : "");
  if (patterns.empty() || std::ranges::count(patterns, "") > 0)
    group.fail("names", "must be a name or a pattern such as 'rsu*', or a list of them");
  return patterns;
}

/// A name such as flow[0] stands for itself, though it looks like a pattern.
std::vector<DeviceId> devices_called(const std::string& pattern, const Roster& roster,
                                     int devices) {
  if (const std::optional<DeviceId> id = roster.find(pattern)) return {*id};
  const auto fits = [&](const std::string& name) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  };
  std::vector<DeviceId> called;
  for (DeviceId id = 0; id < devices; ++id) {
    if (std::ranges::any_of(roster.all_names(id), fits)) called.push_back(id);
  }
  return called;
}

std::string names_of_devices(const std::vector<DeviceId>& ids, const Roster& roster) {
  std::vector<std::string> names;
  for (const DeviceId id : ids)
    names.push_back(roster.name(id).empty() ? std::to_string(id) : roster.name(id));
  return listed_names(names, "and");
}

std::vector<DeviceId> devices_in_no_group(const std::vector<int>& group_of) {
  std::vector<DeviceId> left;
  for (DeviceId id = 0; id < std::ssize(group_of); ++id) {
    if (group_of[id] == kNoGroup) left.push_back(id);
  }
  return left;
}

void choose_by_name(const Settings& group, int number, const Roster& roster,
                    std::vector<int>& group_of) {
  std::vector<DeviceId> chosen;
  for (const std::string& pattern : name_patterns_of(group)) {
    const std::vector<DeviceId> called =
        devices_called(pattern, roster, static_cast<int>(group_of.size()));
    if (called.empty()) {
      std::vector<DeviceId> all(group_of.size());
      std::iota(all.begin(), all.end(), 0);
      group.fail("names", text("has {}, which fits no device; their names are {}", quote(pattern),
                               names_of_devices(all, roster)));
    }
    for (const DeviceId id : called) {
      if (group_of[id] != kNoGroup) continue;
      group_of[id] = number;
      chosen.push_back(id);
    }
  }
  if (chosen.empty()) group.fail("names", "fits only devices that earlier groups have taken");
  if (!group.has("count")) return;
  const std::size_t count = group.count("count");
  if (count > chosen.size())
    group.fail("count", text("is {}, but its names fit only {} devices", count, chosen.size()));
  for (std::size_t i = count; i < chosen.size(); ++i) group_of[chosen[i]] = kNoGroup;
}

std::vector<int> group_of_each(const std::vector<Settings>& groups, const Roster& roster,
                               int devices) {
  std::vector<int> group_of(devices, kNoGroup);
  std::int64_t counted = 0;
  for (int number = 0; number < std::ssize(groups); ++number) {
    if (groups[number].has("names")) {
      choose_by_name(groups[number], number, roster, group_of);
    } else if (groups[number].has("count")) {
      counted += groups[number].count("count");
    }
  }
  const std::vector<DeviceId> left = devices_in_no_group(group_of);
  std::int64_t rest = std::ssize(left) - counted;
  std::int64_t dealt = 0;
  for (int number = 0; number < std::ssize(groups); ++number) {
    const Settings& group = groups[number];
    if (group.has("names")) continue;
    const std::int64_t count = group.has("count") ? group.count("count") : std::exchange(rest, 0);
    if (count <= 0) group.fail("count", "is missing. Give the number of devices");
    if (dealt + count > std::ssize(left))
      group.fail("count", text("is {}, but only {} devices are left", count, left.size() - dealt));
    for (std::int64_t i = 0; i < count; ++i) group_of[left[dealt++]] = number;
  }
  if (dealt < std::ssize(left)) {
    throw InputError(groups.back().resolved().where,
                     text("no group of devices has {}; add one without names and count, which "
                          "takes the rest",
                          names_of_devices(devices_in_no_group(group_of), roster)));
  }
  return group_of;
}

std::string settings_but_count(const Settings& group) {
  Node keys = group.resolved();
  keys.erase("count");
  return to_flow_yaml(keys);
}

}  // namespace

int GroupMembers::total(const std::vector<Settings>& groups, std::optional<int> in_files) {
  int counted = 0;
  const Settings* uncounted = nullptr;
  for (const Settings& group : groups) {
    if (!group.has("count") && uncounted == nullptr) uncounted = &group;
    counted += group.has("count") ? group.count("count") : 0;
    if (counted > kMaxDevices)
      group.fail("count", text("brings the devices past the limit of {}", kMaxDevices));
  }
  if (uncounted == nullptr) return counted;
  if (in_files.value_or(0) <= counted)
    uncounted->fail("count", "is missing. Give the number of devices");
  if (*in_files > kMaxDevices)
    uncounted->fail("count", text("brings the devices past the limit of {}", kMaxDevices));
  return *in_files;
}

bool GroupMembers::are_all_found(const std::vector<Settings>& groups, const Roster& roster,
                                 int devices) {
  const auto is_found = [&](const std::string& pattern) {
    return roster.has_names() && !devices_called(pattern, roster, devices).empty();
  };
  return std::ranges::all_of(groups, [&](const Settings& group) {
    return !group.has("names") || std::ranges::all_of(name_patterns_of(group), is_found);
  });
}

GroupMembers::GroupMembers(const std::vector<Settings>& groups, const Roster& roster, int devices)
    : counts_(groups.size()) {
  DeviceId id = 0;
  for (const int group : group_of_each(groups, roster, devices)) {
    if (runs_.empty() || runs_.back().group != group)
      runs_.push_back({.first = id, .group = group, .first_place = counts_[group]});
    ++runs_.back().count;
    ++counts_[group];
    ++id;
  }
}

const GroupMembers::Run& GroupMembers::run_of(DeviceId id) const {
  return *std::prev(std::ranges::upper_bound(runs_, id, {}, &Run::first));
}

std::vector<DeviceId> GroupMembers::devices_of(int group) const {
  std::vector<DeviceId> devices;
  for (const Run& run : runs_) {
    for (int i = 0; run.group == group && i < run.count; ++i) devices.push_back(run.first + i);
  }
  return devices;
}

void GroupMembers::require_names_where_needed(const std::vector<Settings>& groups,
                                              const Roster& roster) const {
  if (!roster.has_names() || groups.size() < 2) return;
  std::optional<int> first;
  bool are_unlike = false;
  bool has_text = false;
  for (int group = 0; group < std::ssize(groups); ++group) {
    if (groups[group].has("names")) continue;
    bool has_named = false;
    for (const DeviceId id : devices_of(group)) {
      const std::string name = roster.name(id);
      has_named = has_named || !name.empty();
      has_text = has_text || (!name.empty() && !parse_integer(name));
    }
    if (!has_named) continue;
    if (!first) first = group;
    are_unlike =
        are_unlike || settings_but_count(groups[group]) != settings_but_count(groups[*first]);
  }
  if (!are_unlike || !has_text) return;
  groups[*first].fail(
      "names", text("is missing, so this group would get {} only because of how names are sorted. "
                    "Say whom it has, as in names: 'rsu*'; with names: '*' it takes the first",
                    names_of_devices(devices_of(*first), roster)));
}

}  // namespace starling
