#include "sim/contacts/traces/trace_table.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "sim/base/log.h"
#include "sim/contacts/device_names.h"
#include "sim/io/decoding.h"
#include "sim/io/strings.h"
#include "sim/io/tables/table_reader.h"
#include "sim/io/units.h"

namespace starling {
namespace {

enum Role : std::uint8_t { kA, kB, kStart, kEnd, kDuration, kRoles };

constexpr int kAbsent = -1;

/// Header names without case, spaces or punctuation. The first is the one that `columns` uses.
constexpr std::array<std::string_view, kRoles> kHeaderNames{
    "a client1 node1 device1 id1 user1 host1 peer1 clienta nodea devicea ida usera source src from "
    "i u observer userid deviceid",
    "b client2 node2 device2 id2 user2 host2 peer2 clientb nodeb deviceb idb userb target "
    "destination dst to j v seen seenuserid",
    "start timestart starttime tstart begin begintime timebegin first up onset",
    "end timeend endtime tend stop stoptime finish last down terminus",
    "duration dur length contactduration"};

struct Columns {
  std::array<int, kRoles> column{kAbsent, kAbsent, kAbsent, kAbsent, kAbsent};
  std::array<Time, kRoles> unit{};  ///< Where the header gives one, as in "start (ms)".
  std::string repeated;             ///< A header that names a role for the second time.
  std::size_t width = 0;
  /// These have no role. If their cells vary, reading the rows without them would mislead.
  int day = kAbsent;
  int state = kAbsent;

  bool has(Role role) const { return column.at(role) != kAbsent; }
  bool suit(const IntervalFormat& format) const {
    return has(kA) && has(kB) != format.one_device && has(kStart) &&
           (has(kEnd) || has(kDuration) || format.sighting_interval);
  }
};

bool is_among(const std::string& name, std::string_view names) {
  return std::ranges::count(split(names, ' '), name) > 0;
}

bool names_role(const std::string& name, std::size_t role, const IntervalFormat& format) {
  std::string names(kHeaderNames.at(role));
  if (role == kStart && format.sighting_interval) names += " t time timestamp";
  if (role == kA && format.one_device) names += " device user client node id";
  return is_among(name, names);
}

Columns layout_of(const std::vector<std::string>& header, const IntervalFormat& format) {
  Columns layout{.width = header.size()};
  int owner = kAbsent;
  for (int column = 0; column < std::ssize(header); ++column) {
    const auto [name, unit] = read_heading(header[column], column, Dimension::kTime);
    if (is_among(name, "date day")) layout.day = column;
    if (format.one_device && is_among(name, "online isonline available active status state"))
      layout.state = column;
    if (format.one_device && is_among(name, "owner participant person site name host phone"))
      owner = column;
    for (std::size_t role = 0; role < kRoles; ++role) {
      if (!names_role(name, role, format)) continue;
      if (layout.column.at(role) != kAbsent) layout.repeated = header[column];
      layout.column.at(role) = column;
      layout.unit.at(role) = static_cast<Time>(unit.value_or(0));
    }
  }
  // A column called id may only number the rows.
  if (owner != kAbsent && layout.has(kA) && slug(header[layout.column[kA]]) == "id")
    layout.repeated = header[owner];
  if (!layout.has(kA)) layout.column[kA] = owner;
  return layout;
}

struct Table {
  TableReader reader;  ///< Its next row is the first of the data.
  Columns layout;
};

std::optional<Table> find_header(std::string_view content, const std::string& source,
                                 const IntervalFormat& format) {
  const std::optional<TableReader> header = find_header_row(
      content, source,
      [&](const std::vector<std::string>& cells) { return layout_of(cells, format).suit(format); });
  if (!header) return std::nullopt;
  return Table{*header, layout_of(header->cells(), format)};
}

Table find_first_row(std::string_view content, const std::string& source, Columns layout) {
  HeaderlessTable table =
      find_headerless_table(content, source, layout.width, layout.column[kStart], "start");
  table.reader.warn_of_title(table.reader.where().line);
  layout.width = table.width;
  return {std::move(table.reader), std::move(layout)};
}

class RowReader {
 public:
  RowReader(Table table, const IntervalFormat& format)
      : reader_(std::move(table.reader)),
        layout_(std::move(table.layout)),
        format_(&format),
        clock_(format.date_order) {}

  RawTrace read_all() && {
    std::int64_t self_contacts = 0;
    Location first_self_contact;
    Time latest_start = 0;
    bool spans_days = false;
    while (reader_.next()) {
      check_row_width(reader_, layout_.width, std::ranges::max(layout_.column));
      const Time start = instant(kStart);
      latest_start = std::max(latest_start, start);
      spans_days = spans_days || differs_from_first(layout_.day, first_day_);
      if (differs_from_first(layout_.state, first_state_)) {
        fail(text(
            "its state is {}, unlike that of an earlier row, but every row counts as a "
            "period online. Keep only such rows, or rename the column if it means something else",
            quote(reader_.cells()[layout_.state])));
      }
      if (format_->sighting_interval &&
          (parse_number(cell(kA)).value_or(0) < 0 || parse_number(cell(kB)).value_or(0) < 0))
        continue;  // Nobody was seen.
      const Encounter row{device(kA), format_->one_device ? kNobody : device(kB),
                          start - format_->sighting_interval.value_or(0),
                          format_->sighting_interval ? start : end_after(start)};
      if (row.a != row.b) {
        trace_.rows.push_back(row);
      } else if (self_contacts++ == 0) {
        first_self_contact = reader_.where();
      }
    }
    if (spans_days && latest_start <= 86'400 * kSecond) {
      throw InputError(
          {reader_.where().source},
          "its rows are of several days, but their times all lie within one. Add the "
          "day to the times, or rename its column if they already count from one start");
    }
    if (self_contacts > 0) {
      log_warning(first_self_contact.say(
          text("a device meets itself; skipped {} such rows", self_contacts)));
    }
    if (!trace_.rows.empty()) require_use_of_unit(format_->time_unit, uses_given_unit(), reader_);
    clock_.require_use_of_date_order(reader_.where().source);
    return std::move(trace_);
  }

 private:
  bool differs_from_first(int column, std::optional<std::string>& first) const {
    if (column == kAbsent || column >= std::ssize(reader_.cells())) return false;
    if (!first) first = reader_.cells()[column];
    return *first != reader_.cells()[column];
  }

  bool uses_given_unit() const {
    const auto is_in_it = [&](Role role) {
      return layout_.has(role) && unit_of(role) == format_->time_unit;
    };
    return (clock_.has_numbers() && (is_in_it(kStart) || is_in_it(kEnd))) ||
           (!layout_.has(kEnd) && is_in_it(kDuration));
  }

  const std::string& cell(Role role) const { return reader_.cells()[layout_.column.at(role)]; }
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(reader_.where(), cause);
  }

  DeviceId device(Role role) { return device_in_cell(trace_.names, cell(role), reader_); }

  Time unit_of(Role role) const {
    return layout_.unit.at(role) != 0 ? layout_.unit.at(role) : format_->time_unit;
  }

  Time instant(Role role) {
    return clock_.instant(reader_, layout_.column.at(role), unit_of(role));
  }

  Time end_after(Time start) {
    if (layout_.has(kEnd)) {
      const Time end = instant(kEnd);
      if (end < start) {
        fail(text("the contact ends ({}) before it starts ({})", cell(kEnd), cell(kStart)));
      }
      return end;
    }
    const std::optional<Time> duration =
        read_time_amount(reader_, layout_.column[kDuration], unit_of(kDuration));
    if (!duration || *duration < 0) {
      fail(text("the duration {} must be a number, at least 0", quote(cell(kDuration))));
    }
    return later(std::max<Time>(start, 0), *duration) + std::min<Time>(start, 0);
  }

  TableReader reader_;
  Columns layout_;
  const IntervalFormat* format_;
  TableClock clock_;
  std::optional<std::string> first_day_, first_state_;

  RawTrace trace_;
};

Table find_table(std::string_view content, const std::string& source,
                 const IntervalFormat& format) {
  if (trimmed(content).empty()) throw InputError({source}, "the file is empty");
  if (!format.columns.empty())
    return find_first_row(content, source, layout_of(format.columns, format));
  std::optional<Table> table = find_header(content, source, format);
  if (!table && !format.usual_columns.empty()) {
    Table usual = find_first_row(content, source, layout_of(format.usual_columns, format));
    doubt_column_order(usual.reader, format.usual_columns);
    return usual;
  }
  if (!table && format.one_device) {
    throw InputError({source, 1},
                     "found no header that names a device, a start, and an end or a duration. Add "
                     "one, or list the columns in the config, as in 'columns: [a, start, end]'");
  }
  if (!table) {
    throw InputError({source, 1},
                     "found no header that names two devices (client1 and client2, or a and b), a "
                     "start, and an end or a duration. Add one, or list the columns in the config, "
                     "as in 'columns: [a, b, start, end]'");
  }
  if (!table->layout.repeated.empty()) {
    throw InputError(table->reader.where(),
                     text("the column {} means the same as an earlier one; rename one of them, or "
                          "set columns in the config",
                          quote(table->layout.repeated)));
  }
  table->reader.warn_of_title(table->reader.where().line);
  return *table;
}

}  // namespace

Schema interval_parameters() {
  return {{"columns", Type::kStructure, kUnset,
           "For a file without a header: a list from a, b, start, end, duration and skip."},
          {"time_unit", Type::kChoice, "s", "The unit of its times, unless its header gives one.",
           kNoRange, one_of("ns", "us", "ms", "s", "min", "h", "d")},
          date_order_parameter(),
          exact_names_parameter(),
          encoding_parameter()};
}

IntervalFormat read_interval_format(const Settings& settings, IntervalFormat format) {
  format.time_unit = read_time_unit(settings);
  format.date_order = read_date_order(settings);
  if (!settings.has("columns")) return format;
  const Parameter role{.type = Type::kChoice,
                       .words = {"a", "b", "start", "end", "duration", "skip"}};
  for (const Node& column : settings.node("columns").items)
    format.columns.push_back(checked(role, column, settings.path("columns")).text);
  const Columns layout = layout_of(format.columns, format);
  if (!settings.node("columns").is_list() || !layout.suit(format) || !layout.repeated.empty()) {
    settings.fail("columns",
                  text("must list a, {}start{}, once each", format.one_device ? "" : "b, ",
                       format.sighting_interval ? "" : ", and end or duration"));
  }
  return format;
}

RawTrace read_interval_table(std::string_view content, const std::string& source,
                             const IntervalFormat& format) {
  Table table = find_table(content, source, format);
  const bool has_unit = format.time_unit != kSecond || table.layout.unit[kStart] != 0;
  RawTrace trace = RowReader(std::move(table), format).read_all();
  if (trace.rows.empty())
    throw InputError({source}, format.one_device ? "it holds no periods" : "it holds no contacts");
  if (!has_unit) doubt_time_unit(trace, source);
  return trace;
}

}  // namespace starling
