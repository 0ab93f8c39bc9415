#include "sim/io/strings.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace starling {
namespace {

/// Edits that turn one into the other; swapping two neighbours counts as one.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> before(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(previous.begin(), previous.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replace = previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, replace});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
    before.swap(previous);
    previous.swap(row);
  }
  return previous[b.size()];
}

template <class Number>
std::optional<Number> parse_whole(std::string_view string) {
  if (string.starts_with('+') && !string.starts_with("+-")) string.remove_prefix(1);
  Number number{};
  const char* first = std::to_address(string.begin());
  const char* last = std::to_address(string.end());
  const auto [stop, error] = std::from_chars(first, last, number);
  if (error != std::errc() || stop != last) return std::nullopt;
  return number;
}

}  // namespace

std::string format_text(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

std::string_view trimmed(std::string_view string) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const std::size_t first = string.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return string.substr(first, string.find_last_not_of(kBlanks) - first + 1);
}

std::string lower_case(std::string_view string) {
  std::string lower(string);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

namespace {

std::string normalized(std::string_view string, const icu::Normalizer2* (*form_of)(UErrorCode&)) {
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  if (const icu::Normalizer2* form = form_of(status))
    form->normalizeUTF8(0, string, sink, nullptr, status);
  if (U_FAILURE(status))
    throw std::runtime_error(text("ICU could not normalize text: {}", u_errorName(status)));
  return result;
}

}  // namespace

std::string composed_form(std::string_view string) {
  return normalized(string, icu::Normalizer2::getNFCInstance);
}

std::string folded_form(std::string_view string) {
  return normalized(string, icu::Normalizer2::getNFKCCasefoldInstance);
}

std::vector<std::string> split(std::string_view string, char separator) {
  std::vector<std::string> pieces(1);
  for (const char letter : string) {
    if (letter == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += letter;
    }
  }
  return pieces;
}

std::string joined(const std::vector<std::string>& items, std::string_view separator) {
  std::string result;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) result += separator;
    result += items[i];
  }
  return result;
}

std::string slug(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char letter : lower_case(name)) {
    if ((letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9')) {
      words.back() += letter;
      continue;
    }
    if (letter == '&') words.emplace_back("and");
    words.emplace_back();
  }
  std::erase(words, "");
  return joined(words, "-");
}

std::string quote(std::string_view input) {
  constexpr std::size_t kLongest = 60;
  std::string shown(input.substr(0, kLongest));
  std::ranges::replace_if(shown, [](unsigned char letter) { return letter < ' '; }, '?');
  return "'" + shown + (input.size() > kLongest ? "...'" : "'");
}

std::string suggest(std::string_view wrong, const std::vector<std::string>& valid) {
  const std::string typed = slug(wrong.substr(0, 100));
  const std::string* nearest = nullptr;
  std::size_t fewest_edits = 2 + (typed.size() / 4);
  for (const std::string& name : valid) {
    const std::size_t edits = edit_distance(typed, slug(name));
    if (edits < fewest_edits) {
      fewest_edits = edits;
      nearest = &name;
    }
  }
  if (nearest != nullptr) return "did you mean " + quote(*nearest) + "?";
  return valid.empty() ? "it takes none" : "choose from " + joined(valid);
}

std::optional<std::int64_t> parse_integer(std::string_view string) {
  return parse_whole<std::int64_t>(string);
}

std::optional<long double> parse_number(std::string_view string) {
  if (const auto whole = parse_integer(string)) return static_cast<long double>(*whole);
  const auto number = parse_whole<long double>(string);
  if (!number || !std::isfinite(static_cast<double>(*number))) return std::nullopt;
  return number;
}

std::string seconds_text(Time time) {
  std::string digits = text("{}.{:09}", time / kSecond, time % kSecond);
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.ends_with('.')) digits.pop_back();
  return digits;
}

std::string bytes_text(double bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  std::string shown = text("{:.0f} B", bytes);
  for (const char* unit : kUnits) {
    bytes /= 1024;
    if (bytes >= 1) shown = text("{:.1f} {}", bytes, unit);
  }
  return shown;
}

}  // namespace starling
