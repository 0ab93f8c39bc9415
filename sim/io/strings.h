#pragma once

#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/time.h"

namespace starling {

std::string format_text(std::string_view pattern, std::format_args arguments);

/// std::format, with the formatter compiled once and not in every file.
template <class... Arguments>
std::string text(std::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  return format_text(pattern.get(), std::make_format_args(arguments...));
}

std::string_view trimmed(std::string_view string);
std::string lower_case(std::string_view string);
/// Unicode's NFC, so that a letter with an accent is the same however it was typed. Bytes that are
/// not UTF-8 stay as they are.
std::string composed_form(std::string_view string);
/// Also without letter case, widths and invisible marks. Equal ones look alike, but may differ.
std::string folded_form(std::string_view string);
std::vector<std::string> split(std::string_view string, char separator);
std::string joined(const std::vector<std::string>& items, std::string_view separator = ", ");
/// The shell-friendly form of a name: "Q. grad & params" gives "q-grad-and-params".
std::string slug(std::string_view name);
/// Input as an error message shows it: in quotes, shortened, without control characters.
std::string quote(std::string_view input);
/// The end of an error about a wrong name: the nearest valid one, or else all of them.
std::string suggest(std::string_view wrong, const std::vector<std::string>& valid);

/// The whole string as a decimal integer; "010" is ten.
std::optional<std::int64_t> parse_integer(std::string_view string);
/// The whole string as a finite decimal number. Long double holds any count of nanoseconds.
std::optional<long double> parse_number(std::string_view string);

/// Exact decimal seconds, such as "1.25".
std::string seconds_text(Time time);
/// For people, such as "1.5 GiB".
std::string bytes_text(double bytes);

}  // namespace starling
