#include "sim/text/timestamp.h"

#include <chrono>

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
};

Time read_time_of_day(Cursor& cursor) {
  Time time = kSecond * 3600 * cursor.digits(2, 23);
  cursor.expect(":");
  time += kSecond * 60 * cursor.digits(2, 59);
  if (cursor.take(":")) time += kSecond * cursor.digits(2, 60);
  if (cursor.take(".,")) {
    for (Time place = kSecond / 10; cursor.at_digit(); place /= 10) {
      time += place * cursor.digits(1, 9);
    }
  }
  return time;
}

std::optional<Time> read_zone_offset(Cursor& cursor) {
  cursor.take(" ");
  if (cursor.take("Zz")) return 0;
  const int sign = cursor.rest.starts_with('-') ? -1 : 1;
  if (!cursor.take("+-")) return std::nullopt;
  int minutes = 60 * cursor.digits(2, 14);
  if (cursor.take(":") || cursor.at_digit()) minutes += cursor.digits(2, 59);
  return kSecond * 60 * sign * minutes;
}

}  // namespace

std::optional<Timestamp> parse_timestamp(std::string_view string) {
  namespace chrono = std::chrono;
  Cursor cursor{.rest = string};
  const int year = cursor.digits(4, 2200);
  cursor.expect("-/");
  const int month = cursor.digits(2, 12);
  cursor.expect("-/");
  const chrono::year_month_day date = chrono::year(year) / month / cursor.digits(2, 31);
  if (!cursor.ok || year < 1900 || !date.ok()) return std::nullopt;

  Time time = chrono::nanoseconds(chrono::sys_days(date).time_since_epoch()).count();
  if (cursor.take("Tt ")) time += read_time_of_day(cursor);
  const std::optional<Time> offset = read_zone_offset(cursor);
  if (!cursor.ok || !cursor.rest.empty()) return std::nullopt;
  return Timestamp{.since_1970 = time - offset.value_or(0), .has_zone = offset.has_value()};
}

}  // namespace starling
