#include "sim/contacts/mobility/recordings/position_files.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "sim/io/strings.h"

namespace starling::file_devices {
namespace {

/// A file of one device's positions.
struct Track {
  const FileLevels* levels = nullptr;
  Time start = 0;
  Time end = 0;
};

/// The levels that make up a device's name.
using NamingLevels = std::vector<std::size_t>;

std::string device_of(const FileLevels& file, const NamingLevels& levels) {
  FileLevels parts;
  for (const std::size_t level : levels) parts.push_back(file[std::min(level, file.size() - 1)]);
  return joined(parts, "/");
}

struct Overlaps {
  std::int64_t later_files = 0;  ///< All but the first of each device.
  std::int64_t overlapping = 0;
  std::string device;  ///< One that they belong to.

  /// A few files of one device may well overlap, as in GeoLife.
  bool are_the_rule() const { return overlapping > 0 && 2 * overlapping >= later_files; }
};

/// `tracks` are in the order of their starts.
Overlaps overlaps_at(std::size_t level, const std::vector<Track>& tracks) {
  Overlaps found;
  std::map<std::string, const Track*> last_to_end;
  for (const Track& track : tracks) {
    const auto [last, is_first] = last_to_end.emplace(device_of(*track.levels, {level}), &track);
    if (is_first) continue;
    const Track& other = *last->second;
    const Time shared = std::min(other.end, track.end) - track.start;
    ++found.later_files;
    if (shared > std::min(other.end - other.start, track.end - track.start) / 2) {
      ++found.overlapping;
      found.device = last->first;
    }
    if (track.end > other.end) last->second = &track;
  }
  return found;
}

/// A device is in one place at a time, so its files follow each other. Those of a day do not.
std::size_t level_of_devices(std::vector<Track> tracks, std::size_t depth,
                             const Settings& settings) {
  std::ranges::sort(tracks, {}, &Track::start);
  const Overlaps outermost = overlaps_at(0, tracks);
  if (depth < 2 || !outermost.are_the_rule()) return 0;
  for (std::size_t level = 1; level < depth; ++level) {
    const Overlaps inner = overlaps_at(level, tracks);
    if (inner.later_files > 0 && !inner.are_the_rule()) return level;
  }
  settings.fail("path", text("has files under {} that cover the same time; set {} to [device] if "
                             "such a folder is one device, or to [{}] if each file is one",
                             quote(outermost.device), settings.path("layout"),
                             joined(FileLevels(depth, "device"))));
}

NamingLevels given_levels(const Settings& settings, std::size_t depth) {
  const Parameter word{.type = Type::kChoice, .words = {"device", "any"}};
  const Node& given = settings.node("layout");
  const auto words = given.is_scalar() ? std::span(&given, 1) : std::span(given.items);
  NamingLevels levels;
  for (std::size_t level = 0; level < words.size(); ++level) {
    if (checked(word, words[level], settings.path("layout")).is("device")) levels.push_back(level);
  }
  if (levels.empty())
    settings.fail("layout", "must be a list of device and any, such as [any, device]");
  if (depth == 0) settings.fail("layout", "has no effect, since a column names the devices");
  if (words.size() > depth)
    settings.fail("layout", text("has more levels than the files, which have {}", depth));
  return levels;
}

}  // namespace
}  // namespace starling::file_devices

namespace starling {

Parameter positions_layout_parameter() {
  return {"layout", Type::kStructure, kUnset,
          "For a folder: what each level of names under the path stands for, as [any, device]."};
}

void name_devices_by_files(RawFixes& fixes, const std::vector<FileLevels>& files,
                           const Settings& settings) {
  std::map<std::string, const FileLevels*> file_called;
  for (const FileLevels& file : files)
    file_called[DeviceNames::canonical(joined(file, "/"))] = &file;
  std::vector<file_devices::Track> tracks;
  std::size_t depth = 0;
  for (const int index : fixes.names.indices()) {
    const auto file = file_called.find(fixes.names.name(index));
    if (file == file_called.end() || fixes.devices[index].empty()) continue;
    const auto [first, last] = std::ranges::minmax(fixes.devices[index], {}, &Fix::time);
    tracks.push_back({file->second, first.time, last.time});
    depth = std::max(depth, file->second->size());
  }
  const file_devices::NamingLevels levels =
      settings.has("layout") ? file_devices::given_levels(settings, depth)
                             : std::vector{level_of_devices(std::move(tracks), depth, settings)};

  const DeviceNames by_file = std::exchange(fixes.names, {});
  std::vector<std::vector<Fix>> of_files = std::exchange(fixes.devices, {});
  for (const int index : by_file.indices()) {
    const auto file = file_called.find(by_file.name(index));
    fixes.add(file == file_called.end() ? by_file.name(index)
                                        : file_devices::device_of(*file->second, levels),
              std::move(of_files[index]));
  }
}

}  // namespace starling
