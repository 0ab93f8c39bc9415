#include "sim/contacts/traces/trace_table.h"

#include <algorithm>
#include <cmath>

#include "sim/io/strings.h"
#include "sim/io/tables/headed_table.h"
#include "sim/io/timestamp.h"

namespace starling {
namespace {

bool is_date_in_some_order(std::string_view cell) {
  return parse_timestamp(cell, DateOrder::kDayFirst) ||
         parse_timestamp(cell, DateOrder::kMonthFirst);
}

/// That of the first date, from this row on, which can be read in only one way.
DateOrder date_order_shown_by(TableReader rows) {
  do {
    for (const std::string& cell : rows.cells()) {
      const bool day_first = parse_timestamp(cell, DateOrder::kDayFirst).has_value();
      if (day_first != parse_timestamp(cell, DateOrder::kMonthFirst).has_value())
        return day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
    }
  } while (rows.next());
  return DateOrder::kUnknown;
}

bool has_date_at(const TableReader& row, int column) {
  return column < std::ssize(row.cells()) && is_date_in_some_order(row.cells()[column]);
}

/// A title may hold numbers, as GeoLife's does. It is not as wide as the dated rows below it.
bool is_title_above_dates(const TableReader& row, int time_column) {
  if (has_date_at(row, time_column)) return false;
  const std::vector<TableReader> below = sample_of_rows(row);
  return !below.empty() && has_date_at(below.back(), time_column) &&
         below.back().cells().size() != row.cells().size();
}

/// 20240320115950 and 202403201159 are too large to be seconds. It is empty for any other cell.
std::string spelled_out_date(const std::string& cell) {
  if ((cell.size() != 12 && cell.size() != 14) ||
      !(cell.starts_with("19") || cell.starts_with("20")))
    return "";
  const std::string date =
      text("{}-{}-{} {}:{}:{:0>2}", cell.substr(0, 4), cell.substr(4, 2), cell.substr(6, 2),
           cell.substr(8, 2), cell.substr(10, 2), cell.substr(12));
  return parse_timestamp(date) ? date : "";
}

bool has_digit_first(const std::string& cell) {
  return !cell.empty() && cell.front() >= '0' && cell.front() <= '9';
}

}  // namespace

Heading read_heading(const std::string& cell, int column, Dimension dimension) {
  std::vector<std::string> words = split(slug(cell), '-');
  const auto unit = words.size() > 1 ? parse_quantity("1" + words.back(), dimension) : std::nullopt;
  if (unit) words.pop_back();
  if (column == 0 && words.size() > 1 && words.front() == "format")
    words.erase(words.begin());  // CRAWDAD's habit.
  return {joined(words, ""), unit};
}

std::optional<TableReader> find_header_row(
    std::string_view content, const std::string& source,
    const std::function<bool(const std::vector<std::string>&)>& is_header) {
  return open_table(content, source,
                    [&](TableReader& reader) { return move_to_header(reader, is_header) ? 1 : 0; });
}

HeaderlessTable find_headerless_table(std::string_view content, const std::string& source,
                                      std::size_t listed_columns, int time_column,
                                      std::string_view time_name) {
  std::optional<TableReader> first = open_table(content, source, [&](TableReader& reader) {
    for (int row = 0; row < kRowsAboveTheData && reader.next(); ++row) {
      if (reader.cells().size() < listed_columns) continue;
      // A row with numbers in it is data even if its time is mistyped, and must be reported.
      if (is_title_above_dates(reader, time_column)) continue;
      if (reader.number(time_column) || has_date_at(reader, time_column) ||
          std::ranges::count_if(reader.cells(), has_digit_first) > 1)
        return 1;
    }
    return 0;
  });
  if (!first) {
    throw InputError({source}, text("no row near the top has the {} columns that are "
                                    "expected, with a time in the {} column",
                                    listed_columns, time_name));
  }
  first->step_back();
  return {*first, first->cells().size()};
}

void check_row_width(const TableReader& row, std::size_t width, int last_used_column) {
  // Extra cells shift columns: a decimal comma among commas does that, and so does a space.
  row.require_width(width, row.separator() == kBlankSeparator ? width : last_used_column + 1);
}

Time read_time_unit(const Settings& settings) {
  return static_cast<Time>(*parse_quantity("1" + settings.text("time_unit"), Dimension::kTime));
}

Parameter date_order_parameter() {
  return {"date_order", Type::kChoice,
          kUnset,       "How to read dates such as 01/02/2024, if none in the file shows it.",
          {},           {"day-first", "month-first"}};
}

DateOrder read_date_order(const Settings& settings) {
  if (!settings.has("date_order")) return DateOrder::kUnknown;
  return settings.is("date_order", "day-first") ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
}

void require_use_of_unit(Time given, bool is_used, const TableReader& table) {
  if (given == kSecond || is_used) return;
  throw InputError({table.where().source},
                   "its times are dates, or its header gives them another unit, so time_unit has "
                   "no effect; remove it");
}

std::optional<Time> read_time_amount(TableReader& row, std::size_t column, Time unit) {
  const auto number = row.number(column);
  if (!number) return std::nullopt;
  // A spreadsheet counts days from 1900. The limit on the span is kept where times are joined.
  const bool may_be_a_date = unit == 86'400 * kSecond;
  if (std::abs(*number * unit) > (may_be_a_date ? 2 * kLongestTime : kLongestTime)) {
    throw InputError(row.where(),
                     text("the time {} is over 100 years; if it is not in seconds, set time_unit",
                          quote(row.cells()[column])));
  }
  return std::llround(*number * unit);
}

Time TableClock::instant(TableReader& row, std::size_t column, Time unit) {
  const std::string& cell = row.cells()[column];
  if (unit == kSecond && !has_numbers()) {
    if (const std::string spelled = spelled_out_date(cell); !spelled.empty())
      return *date(row, spelled);
  }
  if (const auto time = read_time_amount(row, column, unit))
    return in_one_style(row, *time, kNumber);
  if (const auto time = date(row, cell)) return *time;
  if (parse_timestamp("2012-04-11 " + cell)) {
    throw InputError(
        row.where(),
        text(
            "{} is a time of day without its date; put both in one cell, as in 2012-04-11 07:59:09",
            quote(cell)));
  }
  throw InputError(
      row.where(),
      text("{} is not a time; write a plain number, or a date such as 2012-04-11T07:59:09",
           quote(cell)));
}

std::optional<Time> TableClock::date(const TableReader& row, std::string_view stamp) {
  std::optional<Timestamp> read = parse_timestamp(stamp);
  if (!read && !has_numbers() && is_date_in_some_order(stamp)) {
    if (order_ == DateOrder::kUnknown) order_ = date_order_shown_by(row);
    if (order_ == DateOrder::kUnknown) {
      throw UnknownDateOrder(row.where(),
                             text("neither {} nor any other date shows whether the day or the "
                                  "month comes first; set 'date_order: day-first' or 'month-first'",
                                  quote(stamp)));
    }
    is_order_idle_ = false;
    read = parse_timestamp(stamp, order_);
    if (!read) {
      throw InputError(row.where(),
                       text("{} is no date if the {} comes first, as in the others", quote(stamp),
                            order_ == DateOrder::kDayFirst ? "day" : "month"));
    }
  }
  if (!read) return std::nullopt;
  return in_one_style(row, read->since_1970, read->has_zone ? "a date with a time zone" : "a date");
}

void TableClock::require_use_of_date_order(const std::string& source) const {
  if (!is_order_idle_) return;
  throw InputError({source},
                   "it has no dates such as 01/02/2024, so date_order has no effect; remove it");
}

Time TableClock::in_one_style(const TableReader& row, Time time, std::string_view style) {
  if (style_.empty()) style_ = style;
  if (style != style_)
    throw InputError(row.where(), text("this time is {}, but an earlier one is {}", style, style_));
  return time;
}

}  // namespace starling
