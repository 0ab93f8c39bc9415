#pragma once

#include <map>
#include <set>
#include <string>

namespace starling::reporting {

/// How a setting is drawn.
struct Style {
  std::string colour;
  std::size_t dash = 0;
  std::size_t marker = 0;

  bool operator==(const Style&) const = default;
};

/// How many colours there are before they repeat.
inline constexpr std::size_t kColourCount = 12;

/// The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
std::string colour_at(std::size_t slot);

/// Gives each name a slot of its own. A name always asks for the same one, and gets the next that
/// is free only if another of these names has taken it.
std::map<std::string, std::size_t> slots_by_name(const std::set<std::string>& names);

/// Colours for the parts of bars. Those past the last of the palette are paler.
std::map<std::string, std::string> colours_by_name(const std::set<std::string>& names);

/// For ordered values: from pale at 0 to dark at 1.
std::string shade_at(double share);

/// The value of `stroke-dasharray`.
const char* dashes_of(const Style& style);

/// An SVG marker around a point, with words that show when the pointer is on it.
std::string marker_at(double x, double y, const Style& style, std::string_view hint = "");

/// A piece of the line with its marker, 30 wide from `x`.
std::string line_sample(double x, double y, const Style& style);

}  // namespace starling::reporting
