#include "sim/contacts/interval_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "sim/contacts/device_cells.h"
#include "sim/contacts/trace_doubts.h"
#include "sim/log.h"
#include "sim/text/strings.h"
#include "sim/text/table_reader.h"
#include "sim/text/timestamp.h"
#include "sim/text/units.h"

namespace starling {
namespace {

enum Role : std::uint8_t { kA, kB, kStart, kEnd, kDuration, kRoles };

constexpr int kAbsent = -1;
constexpr int kRowsSearchedForHeader = 30;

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

  bool has(Role role) const { return column.at(role) != kAbsent; }
  bool suit(const IntervalFormat& format) const {
    return has(kA) && has(kB) != format.one_device && has(kStart) &&
           (has(kEnd) || has(kDuration) || format.sighting_interval);
  }
};

bool names_role(const std::string& name, std::size_t role, const IntervalFormat& format) {
  std::string names(kHeaderNames.at(role));
  if (role == kStart && format.sighting_interval) names += " t time timestamp";
  if (role == kA && format.one_device) names += " device user client node id";
  return std::ranges::count(split(names, ' '), name) > 0;
}

Columns layout_of(const std::vector<std::string>& header, const IntervalFormat& format) {
  Columns layout{.width = header.size()};
  for (int column = 0; column < std::ssize(header); ++column) {
    std::vector<std::string> words = split(slug(header[column]), '-');
    const auto unit =
        words.size() > 1 ? parse_quantity("1" + words.back(), Dimension::kTime) : std::nullopt;
    if (unit) words.pop_back();
    if (column == 0 && words.size() > 1 && words.front() == "format")
      words.erase(words.begin());  // CRAWDAD's habit.
    const std::string name = joined(words, "");
    for (std::size_t role = 0; role < kRoles; ++role) {
      if (!names_role(name, role, format)) continue;
      if (layout.column.at(role) != kAbsent) layout.repeated = header[column];
      layout.column.at(role) = column;
      layout.unit.at(role) = static_cast<Time>(unit.value_or(0));
    }
  }
  return layout;
}

struct Table {
  TableReader reader;  ///< Its next row is the first of the data.
  Columns layout;
};

std::optional<Table> find_header(std::string_view content, const std::string& source,
                                 const IntervalFormat& format) {
  for (const char separator : kSeparators) {
    TableReader reader(content, source, separator);
    try {
      for (int row = 0; row < kRowsSearchedForHeader && reader.next_or_comment(); ++row) {
        Columns layout = layout_of(reader.cells(), format);
        if (layout.suit(format)) return Table{reader, std::move(layout)};
      }
    } catch (const InputError&) {
      continue;  // The quotes do not pair up under this separator.
    }
  }
  return std::nullopt;
}

bool looks_like_time(TableReader& reader, int column) {
  return column < std::ssize(reader.cells()) &&
         (reader.number(column) || parse_timestamp(reader.cells()[column]));
}

bool has_digit_first(const std::string& cell) {
  return !cell.empty() && cell.front() >= '0' && cell.front() <= '9';
}

/// For a file whose columns the config lists. A title or a header may stand above the data.
Table find_first_row(std::string_view content, const std::string& source, const Columns& layout) {
  for (const char separator : kSeparators) {
    TableReader reader(content, source, separator);
    for (int row = 0; row < kRowsSearchedForHeader; ++row) {
      const TableReader before = reader;
      if (!reader.next()) break;
      if (reader.cells().size() < layout.width) continue;
      // A row with numbers in it is data even if its time is mistyped, and must be reported.
      if (looks_like_time(reader, layout.column[kStart]) ||
          std::ranges::count_if(reader.cells(), has_digit_first) > 1) {
        reader.warn_of_title(reader.where().line);
        Table table{before, layout};
        table.layout.width = reader.cells().size();
        return table;
      }
    }
  }
  throw InputError({source}, text("no row near the top has the {} columns that are "
                                  "expected, with a time in the start column",
                                  layout.width));
}

class RowReader {
 public:
  RowReader(Table table, const IntervalFormat& format)
      : reader_(std::move(table.reader)), layout_(std::move(table.layout)), format_(&format) {}

  RawTrace read_all() && {
    std::int64_t self_contacts = 0;
    Location first_self_contact;
    while (reader_.next()) {
      check_width();
      const Time start = instant(kStart);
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
    if (self_contacts > 0) {
      log_warning(first_self_contact.say(
          text("a device meets itself; skipped {} such rows", self_contacts)));
    }
    return std::move(trace_);
  }

 private:
  const std::string& cell(Role role) const { return reader_.cells()[layout_.column.at(role)]; }
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(reader_.where(), cause);
  }

  void check_width() const {
    const std::vector<std::string>& cells = reader_.cells();
    std::size_t filled = cells.size();
    while (cells[filled - 1].empty()) --filled;
    // Extra cells shift columns: a decimal comma among commas does that, and so does a space.
    const bool too_few = std::ssize(cells) <= std::ranges::max(layout_.column) ||
                         (reader_.separator() == kBlankSeparator && filled < layout_.width);
    if (too_few || filled > layout_.width) {
      fail(text("this row has {} cells, but the table has {} columns", filled, layout_.width));
    }
  }

  DeviceId device(Role role) { return device_in_cell(trace_.names, cell(role), reader_); }

  std::optional<Time> amount(Role role) {
    const auto number = reader_.number(layout_.column.at(role));
    if (!number) return std::nullopt;
    const Time unit = layout_.unit.at(role) != 0 ? layout_.unit.at(role) : format_->time_unit;
    if (std::abs(*number * unit) > kLongestTime) {
      fail(text("the time {} is over 100 years; if it is not in seconds, set time_unit",
                quote(cell(role))));
    }
    return std::llround(*number * unit);
  }

  Time instant(Role role) {
    if (const auto time = amount(role)) return in_one_style(*time, "a number");
    if (const auto stamp = parse_timestamp(cell(role))) {
      return in_one_style(stamp->since_1970,
                          stamp->has_zone ? "a date with a time zone" : "a date");
    }
    fail(text("{} is not a time; write a plain number, or a date such as 2012-04-11T07:59:09",
              quote(cell(role))));
  }

  Time in_one_style(Time time, std::string_view style) {
    if (time_style_.empty()) time_style_ = style;
    if (style != time_style_) {
      fail(text("this time is {}, but an earlier one is {}", style, time_style_));
    }
    return time;
  }

  Time end_after(Time start) {
    if (layout_.has(kEnd)) {
      const Time end = instant(kEnd);
      if (end < start) {
        fail(text("the contact ends ({}) before it starts ({})", cell(kEnd), cell(kStart)));
      }
      return end;
    }
    const std::optional<Time> duration = amount(kDuration);
    if (!duration || *duration < 0) {
      fail(text("the duration {} must be a number, at least 0", quote(cell(kDuration))));
    }
    return later(std::max<Time>(start, 0), *duration) + std::min<Time>(start, 0);
  }

  TableReader reader_;
  Columns layout_;
  const IntervalFormat* format_;
  std::string_view time_style_;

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
          {"time_unit",
           Type::kChoice,
           "s",
           "The unit of its times, unless its header gives one.",
           {},
           {"ns", "us", "ms", "s", "min", "h", "d"}}};
}

IntervalFormat read_interval_format(const Settings& settings, IntervalFormat format) {
  format.time_unit =
      static_cast<Time>(*parse_quantity("1" + settings.text("time_unit"), Dimension::kTime));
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
  RawTrace trace = RowReader(find_table(content, source, format), format).read_all();
  if (trace.rows.empty()) throw InputError({source}, "it holds no contacts");
  doubt_device_names(trace, source);
  doubt_time_unit(trace, source);
  return trace;
}

}  // namespace starling
