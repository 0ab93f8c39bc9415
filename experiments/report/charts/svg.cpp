#include "experiments/report/charts/svg.h"

#include <boost/locale/utf.hpp>

#include "sim/io/strings.h"

namespace starling {

std::string escaped(std::string_view raw) {
  using Utf8 = boost::locale::utf::utf_traits<char>;
  std::string safe;
  for (const auto* at = raw.begin(); at != raw.end();) {
    const auto* start = at;
    const boost::locale::utf::code_point letter = Utf8::decode(at, raw.end());
    // XML allows neither these two nor bytes that are not UTF-8, as a file's name may have.
    if (letter == 0xFFFE || letter == 0xFFFF || letter > 0x10FFFF) {
      safe += "\uFFFD";
      if (letter > 0x10FFFF) at = start + 1;
    } else if (std::string_view("<>&\"'").find(*start) != std::string_view::npos) {
      safe += text("&#{};", letter);
    } else {
      safe += letter < ' ' ? std::string_view(" ") : std::string_view(start, at);
    }
  }
  return safe;
}

namespace reporting {
namespace {

bool continues_a_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

}  // namespace

std::string closed_with_hint(std::string_view element, std::string_view hint) {
  return hint.empty() ? "/>" : text("><title>{}</title></{}>", escaped(hint), element);
}

std::string shortened(std::string_view words, std::size_t letters) {
  if (words.size() <= letters) return std::string(words);
  std::size_t cut = letters / 2;
  std::size_t rest = words.size() - cut + 1;
  while (cut > 0 && continues_a_character(words[cut])) --cut;
  while (rest < words.size() && continues_a_character(words[rest])) ++rest;
  return text("{}…{}", words.substr(0, cut), words.substr(rest));
}

double width_of(std::string_view words) {
  const auto is_among = [](char letter, std::string_view letters) {
    return letters.find(letter) != std::string_view::npos;
  };
  double width = 0;
  for (const char letter : words) {
    if (continues_a_character(letter)) continue;
    if (is_among(letter, " .,:;'()[]-fijlrtI")) {
      width += 4.3;
    } else if (is_among(letter, "mwMW%=+") || static_cast<unsigned char>(letter) > 127) {
      width += 11.5;
    } else {
      width += letter >= 'A' && letter <= 'Z' ? 9 : 7.6;
    }
  }
  return width;
}

std::vector<std::string> wrapped(std::string_view words, double width) {
  std::vector<std::string> lines;
  for (const std::string& word : split(words, ' ')) {
    if (lines.empty() || width_of(lines.back() + " " + word) > width) {
      lines.push_back(word);
    } else {
      lines.back() += " " + word;
    }
  }
  return lines;
}

}  // namespace reporting
}  // namespace starling
