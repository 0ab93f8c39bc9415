#include "sim/contacts/trace_table.h"

#include <algorithm>
#include <cmath>

#include "sim/text/strings.h"
#include "sim/text/table_search.h"
#include "sim/text/timestamp.h"

namespace starling {
namespace {

bool looks_like_time(TableReader& reader, int column) {
  return column < std::ssize(reader.cells()) &&
         (reader.number(column) || parse_timestamp(reader.cells()[column]));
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
      if (looks_like_time(reader, time_column) ||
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
  first->warn_of_title(first->where().line);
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
  if (const auto time = read_time_amount(row, column, unit))
    return in_one_style(row, *time, kNumber);
  if (const auto time = date(row, row.cells()[column])) return *time;
  throw InputError(
      row.where(),
      text("{} is not a time; write a plain number, or a date such as 2012-04-11T07:59:09",
           quote(row.cells()[column])));
}

std::optional<Time> TableClock::date(const TableReader& row, std::string_view stamp) {
  const std::optional<Timestamp> read = parse_timestamp(stamp);
  if (!read) return std::nullopt;
  return in_one_style(row, read->since_1970, read->has_zone ? "a date with a time zone" : "a date");
}

Time TableClock::in_one_style(const TableReader& row, Time time, std::string_view style) {
  if (style_.empty()) style_ = style;
  if (style != style_)
    throw InputError(row.where(), text("this time is {}, but an earlier one is {}", style, style_));
  return time;
}

}  // namespace starling
