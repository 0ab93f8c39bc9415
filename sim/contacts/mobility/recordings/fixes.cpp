#include "sim/contacts/mobility/recordings/fixes.h"

#include <algorithm>
#include <utility>

#include "sim/base/errors.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {

Location RawFixes::where(int line) const {
  const auto next = std::ranges::lower_bound(files, line, {}, &FixFile::lines_before);
  if (next == files.begin()) return {source, line};
  return {std::prev(next)->path, line - std::prev(next)->lines_before};
}

void RawFixes::add(const std::string& device, std::vector<Fix> fixes) {
  const int index = names.index_of(device);
  if (index == std::ssize(devices)) {
    devices.push_back(std::move(fixes));
  } else {
    devices[index].insert(devices[index].end(), fixes.begin(), fixes.end());
  }
}

void RawFixes::drop_devices_above(std::int64_t max_id) {
  const DeviceNames all_names = std::exchange(names, {});
  std::vector<std::vector<Fix>> all_devices = std::exchange(devices, {});
  for (int index = 0; index < all_names.size(); ++index) {
    if (all_names.number(index) > max_id) continue;
    add(all_names.name(index), std::move(all_devices[index]));
  }
}

void FaultyRows::add(int line) { first_line_ = count_++ == 0 ? line : std::min(first_line_, line); }

void FaultyRows::warn(const RawFixes& fixes, std::string_view message) const {
  if (count_ == 0) return;
  log_warning(fixes.where(first_line_).say(text("{} ({} in all)", message, count_)));
}

}  // namespace starling
