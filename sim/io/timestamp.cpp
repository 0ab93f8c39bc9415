#include "sim/io/timestamp.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

namespace starling {
namespace {

/// Consumes a string from the front, and remembers whether it was as expected.
struct Cursor {
  std::string_view rest;
  bool ok = true;

  bool take(std::string_view any_of) {
    if (rest.empty() || any_of.find(rest.front()) == std::string_view::npos) return false;
    rest.remove_prefix(1);
    return true;
  }
  void expect(std::string_view any_of) { ok = take(any_of) && ok; }
  bool at_digit() const { return !rest.empty() && rest.front() >= '0' && rest.front() <= '9'; }
  int digits(int count, int limit) {
    int value = 0;
    for (; count > 0 && at_digit(); --count) {
      value = (value * 10) + (rest.front() - '0');
      rest.remove_prefix(1);
    }
    ok = ok && count == 0 && value <= limit;
    return value;
  }
  int one_or_two_digits(int limit) {
    return digits(std::min(rest.find_first_not_of("0123456789"), rest.size()) == 1 ? 1 : 2, limit);
  }
};

/// 0 if there is none.
int read_month_name(Cursor& cursor) {
  constexpr std::array kMonths{"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                               "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
  for (int month = 0; month < std::ssize(kMonths); ++month) {
    if (!cursor.rest.starts_with(kMonths.at(month))) continue;
    cursor.rest.remove_prefix(3);
    return month + 1;
  }
  return 0;
}

std::chrono::year_month_day read_date(Cursor& cursor, DateOrder order) {
  if (cursor.rest.find_first_not_of("0123456789") == 4) {
    const int year = cursor.digits(4, 2200);
    cursor.expect("-/");
    const int month = cursor.one_or_two_digits(12);
    cursor.expect("-/");
    return std::chrono::year(year) / month / cursor.one_or_two_digits(31);
  }
  int day = cursor.one_or_two_digits(31);
  const std::string_view mark = cursor.rest.substr(0, 1);
  cursor.expect(".-/ ");
  int month = mark == "." ? 0 : read_month_name(cursor);
  if (month == 0) {
    month = cursor.one_or_two_digits(31);
    // With points, the day always comes first.
    cursor.ok = cursor.ok && mark != " " && (mark == "." || order != DateOrder::kUnknown);
    if (mark != "." && order == DateOrder::kMonthFirst) std::swap(day, month);
  }
  cursor.expect(mark);
  return std::chrono::year(cursor.digits(4, 2200)) / month / day;
}

Time read_time_of_day(Cursor& cursor) {
  Time time = kSecond * 3600 * cursor.one_or_two_digits(23);
  cursor.expect(":");
  time += kSecond * 60 * cursor.digits(2, 59);
  if (cursor.take(":")) time += kSecond * cursor.digits(2, 60);
  if (cursor.take(".,")) {
    for (Time place = kSecond / 10; cursor.at_digit(); place /= 10) {
      time += place * cursor.digits(1, 9);
    }
  }
  for (const std::string_view half : {" AM", " am", " PM", " pm"}) {
    if (!cursor.rest.starts_with(half)) continue;
    constexpr Time kHour = 3600 * kSecond;
    cursor.rest.remove_prefix(half.size());
    cursor.ok = cursor.ok && time < 13 * kHour;
    return (time % (12 * kHour)) + (half[1] == 'P' || half[1] == 'p' ? 12 * kHour : 0);
  }
  return time;
}

std::optional<Time> read_zone_offset(Cursor& cursor) {
  cursor.take(" ");
  if (cursor.rest == "UTC" || cursor.rest == "GMT") cursor.rest = "Z";
  if (cursor.take("Zz")) return 0;
  const int sign = cursor.rest.starts_with('-') ? -1 : 1;
  if (!cursor.take("+-")) return std::nullopt;
  int minutes = 60 * cursor.digits(2, 14);
  if (cursor.take(":") || cursor.at_digit()) minutes += cursor.digits(2, 59);
  return kSecond * 60 * sign * minutes;
}

}  // namespace

std::optional<Timestamp> parse_timestamp(std::string_view string, DateOrder order) {
  namespace chrono = std::chrono;
  Cursor cursor{.rest = string};
  const chrono::year_month_day date = read_date(cursor, order);
  if (!cursor.ok || date.year() < chrono::year(1900) || !date.ok()) return std::nullopt;

  Time time = chrono::nanoseconds(chrono::sys_days(date).time_since_epoch()).count();
  if (cursor.take("Tt ")) time += read_time_of_day(cursor);
  const std::optional<Time> offset = read_zone_offset(cursor);
  if (!cursor.ok || !cursor.rest.empty()) return std::nullopt;
  return Timestamp{.since_1970 = time - offset.value_or(0), .has_zone = offset.has_value()};
}

}  // namespace starling
