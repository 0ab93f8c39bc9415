#include "sim/contacts/roster.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "sim/base/log.h"
#include "sim/contacts/device_names.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using NameList = std::vector<std::string>;

/// Whether they are 0, 1, 2 and so on, which give places and say nothing of who is there.
bool only_count_places(const NameList& names) {
  const std::int64_t count = std::ssize(names) - std::ranges::count(names, "");
  return std::ranges::all_of(names, [count](const std::string& name) {
    const std::optional<std::int64_t> number = parse_integer(name);
    return name.empty() || (number >= 0 && number < count);
  });
}

/// Names that are one stem and a number, such as client_7, or that are all plain numbers.
struct NumberedNames {
  std::string stem;
  std::unordered_map<std::int64_t, int> index_of_number;
};

std::optional<NumberedNames> as_numbered(const NameList& names) {
  NumberedNames numbered;
  for (int index = 0; index < std::ssize(names); ++index) {
    const std::string& name = names[index];
    if (name.empty()) continue;
    const std::string stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    const std::optional<std::int64_t> number = parse_integer(name.substr(stem.size()));
    if (numbered.index_of_number.empty()) numbered.stem = stem;
    if (!number || stem != numbered.stem ||
        !numbered.index_of_number.emplace(*number, index).second)
      return std::nullopt;
  }
  return numbered;
}

/// Where one side has client_7 and the other 7, for all of `devices`, it respells the file's names.
bool respell_by_number(NameList& names, const NameList& known,
                       const std::vector<DeviceId>& devices) {
  const std::optional<NumberedNames> own = as_numbered(names);
  const std::optional<NumberedNames> theirs = as_numbered(known);
  if (!own || !theirs || own->stem.empty() == theirs->stem.empty()) return false;
  const auto is_found = [&](DeviceId id) {
    return known[id].empty() ||
           own->index_of_number.contains(*parse_integer(known[id].substr(theirs->stem.size())));
  };
  if (!std::ranges::all_of(devices, is_found)) return false;
  for (const auto& [number, index] : own->index_of_number) {
    const auto same = theirs->index_of_number.find(number);
    if (same != theirs->index_of_number.end()) names[index] = known[same->second];
  }
  return true;
}

/// Whether `names` are meant as the ids of these devices: they have them all, or no others.
bool are_ids_of(const NameList& names, const std::vector<DeviceId>& devices) {
  const std::unordered_set<std::int64_t> ids(devices.begin(), devices.end());
  const std::int64_t found = std::ranges::count_if(names, [&](const std::string& name) {
    return ids.contains(parse_integer(name).value_or(kNobody));
  });
  return found == std::ssize(devices) || found == std::ssize(names);
}

}  // namespace

Parameter match_parameter() {
  return {"match",
          Type::kChoice,
          kUnset,
          "For a file whose names differ from those of the devices. By name, a device that it "
          "lacks gets nothing from it. In order, its sorted names go to the devices in turn.",
          kNoRange,
          one_of("name", "order")};
}

std::vector<int> sorted_indices(const DeviceNames& names) {
  const std::vector<DeviceId> ranks = names.assign_ids(0);
  std::vector<int> sorted(ranks.size());
  for (int index = 0; index < names.size(); ++index) sorted[ranks[index]] = index;
  return sorted;
}

NamedEntries entries_of(const DeviceNames& names, const std::vector<int>& sorted,
                        std::string source, const Settings& settings) {
  NamedEntries file{.source = std::move(source), .go_in_order = settings.is("match", "order")};
  for (const int index : sorted) file.names.push_back(names.name(index));
  return file;
}

std::string listed_names(const NameList& names, std::string_view last_link) {
  constexpr std::size_t kMostShown = 5;
  NameList shown;
  for (std::size_t i = 0; i < std::min(names.size(), kMostShown); ++i)
    shown.push_back(parse_integer(names[i]) ? names[i] : quote(names[i]));
  if (names.size() > kMostShown) shown.push_back(text("{} more", names.size() - kMostShown));
  if (shown.size() < 2) return joined(shown);
  const std::string last = shown.back();
  shown.pop_back();
  return text("{} {} {}", joined(shown), last_link, last);
}

std::string Join::explanation() const {
  return (named_by.empty() ? "" : " of " + named_by) +
         (entries_left.empty() ? "" : ", and no device is called " + entries_left);
}

void Roster::Naming::give(DeviceId id, const std::string& name) {
  names[id] = name;
  ids[name] = id;
}

std::int64_t Roster::Naming::count_known(const NameList& others) const {
  return std::ranges::count_if(others, [&](const std::string& name) { return ids.contains(name); });
}

Roster::Naming& Roster::add_naming(std::string source) {
  return namings_.emplace_back(Naming{.source = std::move(source), .names = NameList(devices_)});
}

void Roster::enter(std::string source, const std::map<std::string, DeviceId>& ids) {
  if (ids.empty()) return;
  Naming& naming = add_naming(std::move(source));
  for (const auto& [name, id] : ids) naming.give(id, name);
}

Roster::Naming* Roster::naming_for(NamedEntries& file, const std::vector<DeviceId>& devices) {
  if (file.go_in_order || namings_.empty()) return nullptr;
  const auto closest = std::ranges::max_element(
      namings_, {}, [&](const Naming& naming) { return naming.count_known(file.names); });
  const auto is_named = [&](DeviceId id) { return !closest->names[id].empty(); };
  if (closest->count_known(file.names) > 0 || std::ranges::none_of(devices, is_named))
    return &*closest;
  for (Naming& naming : namings_) {
    if (respell_by_number(file.names, naming.names, devices)) return &naming;
  }
  const auto has_places = [](const Naming& naming) { return only_count_places(naming.names); };
  const bool gives_ids =
      file.may_be_ids && file.names.size() >= devices.size() && are_ids_of(file.names, devices);
  if (!gives_ids && !only_count_places(file.names) && !std::ranges::all_of(namings_, has_places))
    return &*closest;
  log_info_once(
      text("{} and {} share no names, and one of them only counts its devices, so they are "
           "joined in sorted order",
           file.source, closest->source));
  return nullptr;
}

Join Roster::join(NamedEntries file, const std::vector<DeviceId>& devices) {
  Naming* earlier = naming_for(file, devices);
  Naming& naming = earlier != nullptr ? *earlier : add_naming(file.source);
  Join join{.is_by_name = earlier != nullptr, .named_by = earlier != nullptr ? naming.source : ""};

  std::vector<DeviceId> unnamed = devices;
  std::erase_if(unnamed, [&](DeviceId id) { return !naming.names[id].empty(); });
  NameList spare = file.names;
  std::erase_if(spare, [&](const std::string& name) { return naming.ids.contains(name); });
  // A long table that counts from 0 and skips a device has lost a row.
  const bool skips_an_id = earlier == nullptr && !file.go_in_order &&
                           spare.size() > unnamed.size() && spare.front() == "0";
  const bool are_ids = file.may_be_ids && (skips_an_id || are_ids_of(spare, unnamed));
  const std::unordered_set<std::string> free_names(spare.begin(), spare.end());
  for (std::size_t i = 0; i < unnamed.size(); ++i) {
    const std::string id = std::to_string(unnamed[i]);
    if (are_ids ? free_names.contains(id) : i < spare.size())
      naming.give(unnamed[i], are_ids ? id : spare[i]);
  }

  std::unordered_map<DeviceId, int> entry_of;
  NameList entries_left;
  for (int entry = 0; entry < std::ssize(file.names); ++entry) {
    if (const auto found = naming.ids.find(file.names[entry]); found != naming.ids.end()) {
      entry_of[found->second] = entry;
    } else {
      entries_left.push_back(file.names[entry]);
    }
  }
  NameList devices_left;
  for (const DeviceId id : devices) {
    join.entries.push_back(entry_of.contains(id) ? entry_of[id] : Join::kNoEntry);
    if (join.entries.back() == Join::kNoEntry)
      devices_left.push_back(naming.names[id].empty() ? std::to_string(id) : naming.names[id]);
  }
  join.devices_left = listed_names(devices_left, "or");
  join.entries_left = listed_names(entries_left, "or");
  return join;
}

std::string Roster::name(DeviceId id) const {
  for (const Naming& naming : namings_) {
    if (!naming.names[id].empty()) return naming.names[id];
  }
  return "";
}

NameList Roster::all_names(DeviceId id) const {
  NameList names;
  for (const Naming& naming : namings_) {
    if (!naming.names[id].empty()) names.push_back(naming.names[id]);
  }
  if (names.empty() && !find(std::to_string(id))) names.push_back(std::to_string(id));
  return names;
}

std::optional<DeviceId> Roster::find(const std::string& name) const {
  for (const Naming& naming : namings_) {
    if (const auto found = naming.ids.find(name); found != naming.ids.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace starling
