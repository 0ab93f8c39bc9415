#include "sim/contacts/traces/trace_table.h"

#include <algorithm>
#include <set>

#include "sim/io/strings.h"

namespace starling {
namespace {

using ColumnValues = std::vector<long double>;

/// The first columns of the first rows, or nothing if they are not all numbers.
std::vector<ColumnValues> sample_columns(TableReader& rows, std::size_t width) {
  constexpr int kSampledRows = 10'000;
  std::vector<ColumnValues> columns(width);
  for (int row = 0; row < kSampledRows && rows.next(); ++row) {
    if (rows.cells().size() < width) return {};
    for (std::size_t i = 0; i < width; ++i) {
      const std::optional<long double> number = rows.number(i);
      if (!number) return {};
      columns[i].push_back(*number);
    }
  }
  return columns;
}

std::set<long double> distinct_in(const ColumnValues& one, const ColumnValues& other = {}) {
  std::set<long double> values(one.begin(), one.end());
  values.insert(other.begin(), other.end());
  return values;
}

std::int64_t shared_values(const ColumnValues& one, const ColumnValues& other) {
  return std::ssize(distinct_in(one)) + std::ssize(distinct_in(other)) -
         std::ssize(distinct_in(one, other));
}

/// Times are larger than ids, and more varied.
bool is_more_like_times(const std::set<long double>& one, const std::set<long double>& other) {
  return one.size() > other.size() && *one.rbegin() > *other.rbegin();
}

/// The two columns of devices share their values, and times tend to be in order.
bool has_time_last(const std::vector<ColumnValues>& columns) {
  const std::int64_t lead =
      shared_values(columns[0], columns[1]) - shared_values(columns[1], columns[2]);
  return is_more_like_times(distinct_in(columns[2]), distinct_in(columns[0])) &&
         (lead > 0 || (lead == 0 && std::ranges::is_sorted(columns[2])));
}

/// One word among numbers is a hub's name if it is used often, and likely a slip if it is not.
std::optional<int> stray_name(const DeviceNames& names,
                              const std::function<std::int64_t(int)>& uses) {
  std::vector<int> words = names.indices();
  std::erase_if(words, [&](int index) { return names.number(index).has_value(); });
  if (words.empty() || words.size() > 2 || names.size() - std::ssize(words) < 2 ||
      std::ranges::any_of(words, [&](int index) { return uses(index) > 1; }))
    return std::nullopt;
  return words.front();
}

/// A spreadsheet counts days from 1900, so these are the years 1990 to 2050.
bool could_count_days(Time time) { return time > 32'874 * kSecond && time < 54'789 * kSecond; }

[[noreturn]] void ask_for_time_unit(const std::string& source, std::string_view column) {
  throw InputError(
      {source}, text("its times look like a spreadsheet's dates, which count days; if they are, "
                     "set 'time_unit: d', and if not, give their unit in a header, as in '{} (s)'",
                     column));
}

}  // namespace

void doubt_column_order(TableReader rows, const std::vector<std::string>& columns) {
  const std::vector<ColumnValues> values = sample_columns(rows, columns.size());
  if (values.empty() || values.front().empty()) return;
  const auto refuse = [&](const char* likely) {
    throw InputError({rows.where().source},
                     text("its columns look like [{0}], and not like this format's; set 'columns: "
                          "[{0}]' if they are, and 'columns: [{1}]' if not",
                          likely, joined(columns)));
  };
  if (columns == std::vector<std::string>{"start", "a", "b"} && has_time_last(values))
    refuse("a, b, start");
  if (columns == std::vector<std::string>{"a", "b", "start", "end"} &&
      is_more_like_times(distinct_in(values[0], values[1]), distinct_in(values[2], values[3])))
    refuse("start, end, a, b");
}

Parameter exact_names_parameter() {
  return {"exact_names", Type::kFlag, "false",
          "Every name in the file is a device of its own, even -1, a lone word among numbers, or "
          "one that looks like another."};
}

void doubt_device_names(const Settings& settings, const DeviceNames& names,
                        const std::function<std::int64_t(int)>& uses) {
  if (settings.flag("exact_names")) return;
  const auto refuse = [&](const std::string& doubt) {
    throw InputError({settings.text("path")},
                     text("{}, and if not, set '{}: true'", doubt, settings.path("exact_names")));
  };
  if (const std::optional<int> stray = stray_name(names, uses)) {
    refuse(text("{} occurs once, among devices that are numbers; if it is a slip, correct its row",
                quote(names.name(*stray))));
  }
  for (int index = 0; index < names.size(); ++index) {
    if (names.number(index) == -1)
      refuse("it has the id -1; if that means nobody, remove its rows");
  }
  if (const std::optional<std::string> alike = names.look_alikes(names.indices()))
    refuse(*alike + "; if they are one device, spell them the same");
}

void doubt_device_names(const Settings& settings, const RawTrace& trace) {
  doubt_device_names(settings, trace.names, [&](int index) {
    return std::ranges::count_if(
        trace.rows, [index](const Encounter& row) { return row.a == index || row.b == index; });
  });
}

void doubt_time_unit(const RawTrace& trace, const std::string& source) {
  const auto is_like_a_date = [](const Encounter& row) {
    return could_count_days(row.start) && could_count_days(row.end) &&
           row.end - row.start < 2 * kSecond;
  };
  const auto has_fraction = [](const Encounter& row) { return row.end % kSecond != 0; };
  if (std::ranges::all_of(trace.rows, is_like_a_date) &&
      std::ranges::any_of(trace.rows, has_fraction))
    ask_for_time_unit(source, "start");
}

void doubt_time_unit(const RawFixes& fixes) {
  std::int64_t steps = 0;
  std::int64_t short_steps = 0;
  for (const std::vector<Fix>& own : fixes.devices) {
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (!could_count_days(own[i].time)) return;
      if (i == 0 || own[i].time == own[i - 1].time) continue;
      ++steps;
      // As a share of a day, this is about an hour.
      short_steps += std::abs(own[i].time - own[i - 1].time) < 45 * kMillisecond ? 1 : 0;
    }
  }
  if (2 * short_steps > steps) ask_for_time_unit(fixes.source, "time");
}

}  // namespace starling
