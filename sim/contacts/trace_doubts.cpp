#include "sim/contacts/trace_doubts.h"

#include <algorithm>
#include <set>

#include "sim/contacts/device_cells.h"
#include "sim/log.h"
#include "sim/text/strings.h"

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

}  // namespace

void doubt_column_order(TableReader rows, const std::vector<std::string>& columns) {
  const std::vector<ColumnValues> values = sample_columns(rows, columns.size());
  if (values.empty() || values.front().empty()) return;
  const auto warn = [&](const char* likely, const char* usual, const char* listed) {
    log_warning(
        text("{}: its columns look like '{}', but are read as '{}'; if that is wrong, set "
             "'columns: [{}]'",
             rows.where().source, likely, usual, listed));
  };
  if (columns == std::vector<std::string>{"start", "a", "b"} && has_time_last(values))
    warn("a b t", "t a b", "a, b, start");
  if (columns == std::vector<std::string>{"a", "b", "start", "end"} &&
      is_more_like_times(distinct_in(values[0], values[1]), distinct_in(values[2], values[3])))
    warn("start end a b", "a b start end", "start, end, a, b");
}

void doubt_device_names(const RawTrace& trace, const std::string& source) {
  const auto uses = [&](int index) {
    return std::ranges::count_if(
        trace.rows, [index](const Encounter& row) { return row.a == index || row.b == index; });
  };
  warn_of_stray_name(trace.names, uses, source);
  for (int index = 0; index < trace.names.size(); ++index) {
    if (trace.names.number(index) == -1)
      log_warning(source + ": the id -1 counts as a device; if it means nobody, remove its rows");
  }
}

void doubt_time_unit(const RawTrace& trace, const std::string& source) {
  // A spreadsheet counts days from 1900, so these are the years 1990 to 2050.
  const auto is_like_a_date = [](const Encounter& row) {
    return row.start > 32'874 * kSecond && row.end < 54'789 * kSecond &&
           row.end - row.start < 2 * kSecond;
  };
  const auto has_fraction = [](const Encounter& row) { return row.end % kSecond != 0; };
  if (std::ranges::all_of(trace.rows, is_like_a_date) &&
      std::ranges::any_of(trace.rows, has_fraction))
    log_warning(source +
                ": its times look like a spreadsheet's dates, which count days; if they are, set "
                "'time_unit: d'");
}

}  // namespace starling
