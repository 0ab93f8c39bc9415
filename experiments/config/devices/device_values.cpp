#include "experiments/config/devices/per_device.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "experiments/config/devices/device_table.h"
#include "sim/contacts/device_names.h"
#include "sim/io/decoding.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"
#include "sim/io/tables/headed_table.h"

namespace starling {
namespace {

/// A column of a table of devices, which may be the one that names them.
struct NameColumn {
  std::string heading;  ///< Without case, spaces or punctuation.
  bool is_first = false;
  std::vector<std::string> cells;
};

/// Whether they are 0 to n - 1 or 1 to n, but not in that order, as the numbers of rows would be.
bool is_shuffled_count(const DeviceNames& names) {
  std::vector<std::int64_t> numbers;
  for (const int index : names.indices()) numbers.push_back(names.number(index).value_or(-1));
  const auto [lowest, highest] = std::ranges::minmax(numbers);
  return (lowest == 0 || lowest == 1) && highest - lowest + 1 == std::ssize(numbers) &&
         !std::ranges::is_sorted(numbers);
}

/// How many of the devices it names, and how plainly its heading says that it does. There is
/// nothing if it is not a column of names.
std::optional<std::pair<std::int64_t, int>> claim_to_name(const NameColumn& column,
                                                          const std::vector<DeviceId>& devices,
                                                          const Roster& roster) {
  constexpr auto kPlain =
      std::to_array<std::string_view>({"id", "clientid", "client", "deviceid", "device"});
  DeviceNames names;
  for (const std::string& cell : column.cells) names.index_of(cell);
  std::int64_t named = 0;
  bool shares_text = false;
  for (const int index : names.indices()) {
    const std::optional<DeviceId> id = roster.find(names.name(index));
    named += id && std::ranges::binary_search(devices, *id) ? 1 : 0;
    shares_text = shares_text || (id && !names.number(index));
  }
  if (const auto* plain = std::ranges::find(kPlain, column.heading); plain != kPlain.end())
    return std::pair(named, static_cast<int>(plain - kPlain.begin()) + 1);
  // Numbers may look like names by chance, so they count only in the first column.
  const bool leads =
      column.is_first && names.size() == std::ssize(column.cells) &&
      (column.heading.ends_with("id") || column.heading == "user" || column.heading == "node" ||
       named == std::ssize(devices) || is_shuffled_count(names));
  if (shares_text || leads) return std::pair(named, 0);
  return std::nullopt;
}

/// How many devices it names, if its cells are whole numbers or text, and all differ.
std::optional<std::int64_t> count_if_unique(const NameColumn& column, const Roster& roster) {
  DeviceNames names;
  std::int64_t named = 0;
  for (const std::string& cell : column.cells) {
    const int index = names.index_of(cell);
    if (cell.empty() || (!names.number(index) && parse_number(cell))) return std::nullopt;
    named += roster.find(names.name(index)) ? 1 : 0;
  }
  return names.size() == std::ssize(column.cells) ? std::optional(named) : std::nullopt;
}

/// Null if the rows go to the devices in turn. Where devices have names of their own, they do so
/// only if no column could hold those.
const NameColumn* column_of_names(const std::vector<NameColumn>& columns, const Settings& settings,
                                  const std::vector<DeviceId>& devices, const Roster& roster) {
  if (settings.has("name_column")) {
    std::string heading = slug(settings.text("name_column"));
    std::erase(heading, '-');
    const auto given = std::ranges::find(columns, heading, &NameColumn::heading);
    if (given == columns.end()) settings.fail("name_column", "is no other column of the table");
    return &*given;
  }
  const auto claim = [&](const NameColumn& each) { return claim_to_name(each, devices, roster); };
  const auto found = std::ranges::max_element(columns, {}, claim);
  const NameColumn* best = found != columns.end() && claim(*found) ? &*found : nullptr;
  const auto has_own_name = [&](DeviceId id) {
    return !roster.name(id).empty() && roster.name(id) != std::to_string(id);
  };
  const bool is_plain = best != nullptr && claim(*best)->second > 1;
  if (settings.has("match") || is_plain || std::ranges::none_of(devices, has_own_name)) return best;

  const std::int64_t named_by_best = best != nullptr ? claim(*best)->first : 0;
  for (const NameColumn& other : columns) {
    const std::optional<std::int64_t> named = count_if_unique(other, roster);
    if (!named || (best != nullptr && other.cells == best->cells)) continue;
    const bool is_text = !parse_number(other.cells.front());
    const bool may_name = *named >= std::ssize(devices) ||
                          (other.is_first && *named > named_by_best) ||
                          (is_text && named_by_best == 0);
    if (!may_name) continue;
    if (best == nullptr) return &other;
    throw InputError(
        {settings.text("file")},
        text("either the column {} or {} could name the devices; set {} to one of them",
             quote(best->heading), quote(other.heading), settings.path("name_column")));
  }
  return best;
}

struct DeviceRows {
  std::vector<double> values;
  std::vector<int> lines;
  std::vector<NameColumn> columns;
};

DeviceRows read_device_rows(const InputFile& file, const Settings& settings,
                            const Parameter& parameter) {
  HeadedTable table(file.content, file.path, {settings.text("column")});
  const std::size_t column = *table.find(settings.text("column"));
  DeviceRows rows;
  std::vector<std::size_t> others;
  const Schema keys = device_group_schema(1);
  for (std::size_t at = 0; at < table.header().size(); ++at) {
    std::string heading = slug(table.header()[at]);
    const auto is_its_key = [&](const Parameter& key) {
      return key.name != "names" && slug(key.name) == heading;
    };
    if (at == column || std::ranges::any_of(keys, is_its_key)) continue;
    std::erase(heading, '-');
    rows.columns.push_back({.heading = heading, .is_first = at == 0});
    others.push_back(at);
  }
  while (table.next()) {
    const std::optional<long double> number = table.number(column);
    const Node value =
        Node::scalar(number ? text("{}{}", static_cast<double>(*number), settings.text("unit"))
                            : table.cell(column),
                     table.where());
    rows.values.push_back(read_number(parameter, value, settings.text("column")));
    rows.lines.push_back(table.where().line);
    for (std::size_t i = 0; i < others.size(); ++i)
      rows.columns[i].cells.push_back(table.cell(others[i]));
  }
  if (rows.values.empty()) throw InputError({file.path}, "it has no rows below its header");
  return rows;
}

}  // namespace

Schema device_file_schema(const Parameter& parameter) {
  Parameter match = match_parameter();
  match.words = {"order"};  // No device can do without its value.
  return {{"file", Type::kPath, kRequired},
          {"column", Type::kText, parameter.name},
          {"name_column", Type::kText, kUnset},
          {"unit", Type::kText, kUnset},
          encoding_parameter(),
          match};
}

std::vector<double> read_device_values(const Settings& settings, const Parameter& parameter,
                                       const std::vector<DeviceId>& devices, Roster& roster,
                                       std::map<std::string, std::string>& inputs) {
  const InputFile file(settings, "file");
  inputs[file.path] = file.sha256;
  DeviceRows rows = read_device_rows(file, settings, parameter);
  const NameColumn* column = column_of_names(rows.columns, settings, devices, roster);
  if (column == nullptr) {
    if (rows.values.size() < devices.size())
      throw InputError({file.path},
                       text("it has no row for device {}", devices[rows.values.size()]));
    rows.values.resize(devices.size());
    return rows.values;
  }

  DeviceNames names;
  for (int row = 0; row < std::ssize(rows.values); ++row) {
    const Location where{file.path, rows.lines[row]};
    if (device_in_cell(names, column->cells[row], where) != row)
      throw InputError(where, text("device {} has a second row", column->cells[row]));
  }
  const std::vector<int> sorted = sorted_indices(names);
  const Join join = roster.join(entries_of(names, sorted, file.path, settings), devices);
  if (!join.devices_left.empty()) {
    throw InputError(
        {file.path},
        text("it has no row for device {}{}{}", join.devices_left, join.explanation(),
             join.is_by_name
                 ? text("; use the same names, or set '{}: order' if they are unrelated",
                        settings.path("match"))
                 : ""));
  }
  std::vector<double> values;
  for (const int entry : join.entries) values.push_back(rows.values[sorted[entry]]);
  return values;
}

}  // namespace starling
