#pragma once

#include <optional>
#include <vector>

#include "sim/contacts/roster.h"

namespace starling {

/// Which devices each group of a config's `devices` has.
class GroupMembers {
 public:
  /// The sum of the groups' counts. If one has none, it is `in_files`, the devices that files name.
  static int total(const std::vector<Settings>& groups, std::optional<int> in_files);
  /// Whether each pattern of the groups' `names` fits some device.
  static bool are_all_found(const std::vector<Settings>& groups, const Roster& roster, int devices);

  GroupMembers() = default;
  /// Groups with `names` choose first, in their order. The others take the rest by rising id.
  GroupMembers(const std::vector<Settings>& groups, const Roster& roster, int devices);

  int group_of(DeviceId id) const { return run_of(id).group; }
  /// Among the devices of its group.
  int place_of(DeviceId id) const { return run_of(id).first_place + id - run_of(id).first; }
  int count(int group) const { return counts_[group]; }
  std::vector<DeviceId> devices_of(int group) const;

  /// Refuses unlike groups that would get named devices by the accident of their sorted order.
  void require_names_where_needed(const std::vector<Settings>& groups, const Roster& roster) const;

 private:
  /// Devices of one group whose ids follow each other.
  struct Run {
    DeviceId first = 0;
    int count = 0;
    int group = 0;
    int first_place = 0;
  };

  const Run& run_of(DeviceId id) const;

  std::vector<Run> runs_;
  std::vector<int> counts_;
};

}  // namespace starling
