#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/base/time.h"
#include "sim/settings/settings.h"

namespace starling {

class DeviceNames;

/// The key `match`, for any file that names devices.
Parameter match_parameter();

/// The devices that a file names.
struct NamedEntries {
  std::string source;
  std::vector<std::string> names;  ///< Canonical, and in the order in which they are dealt out.
  bool go_in_order = false;        ///< They say nothing of who is who in other files.
  bool may_be_ids = true;          ///< Where a device has no name, its id finds it.
};

/// They are in the order of DeviceNames::assign_ids.
std::vector<int> sorted_indices(const DeviceNames& names);
/// The names at those indices, to be joined as the `match` of `settings` says.
NamedEntries entries_of(const DeviceNames& names, const std::vector<int>& sorted,
                        std::string source, const Settings& settings);

/// Which of a file's entries belongs to each of some devices.
struct Join {
  static constexpr int kNoEntry = -1;

  std::vector<int> entries;  ///< For each device, an index into the file's names.
  bool is_by_name = false;   ///< An earlier file decided who is who.
  /// For messages, these list the devices that have no entry, and the entries that have no device.
  std::string devices_left;
  std::string entries_left;
  std::string named_by;  ///< The earlier file, if any.

  /// The end of a message that follows `devices_left`, with the file that names those and the
  /// entries that might have been meant.
  std::string explanation() const;
};

/// Who each device of a run is. Every file that names devices is joined to them here.
class Roster {
 public:
  explicit Roster(int devices = 0) : devices_(devices) {}

  /// Takes the names of a file that has already settled their ids.
  void enter(std::string source, const std::map<std::string, DeviceId>& ids);
  /// Finds the entry of each of `devices` by its name. Those without a name take the entries that
  /// are left, and have their names from then on.
  Join join(NamedEntries file, const std::vector<DeviceId>& devices);

  bool has_names() const { return !namings_.empty(); }
  /// The first name that it was given, or an empty one.
  std::string name(DeviceId id) const;
  /// Its name in each file that has one, or else its id.
  std::vector<std::string> all_names(DeviceId id) const;
  std::optional<DeviceId> find(const std::string& name) const;

 private:
  /// Files that share their names share one of these. There are several if files go in order.
  struct Naming {
    std::string source;
    std::vector<std::string> names;  ///< By id.
    std::unordered_map<std::string, DeviceId> ids;

    void give(DeviceId id, const std::string& name);
    std::int64_t count_known(const std::vector<std::string>& others) const;
  };

  Naming& add_naming(std::string source);
  /// The one under which the file is read. It is null if the file starts one of its own.
  Naming* naming_for(NamedEntries& file, const std::vector<DeviceId>& devices);

  int devices_;
  std::vector<Naming> namings_;
};

/// Such as "3, 'ann' or 'bo'", with at most a few of them spelled out.
std::string listed_names(const std::vector<std::string>& names, std::string_view last_link);

}  // namespace starling
