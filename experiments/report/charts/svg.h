#pragma once

#include <string>
#include <string_view>
#include <vector>

// Text for SVG and HTML.

namespace starling {

/// Safe as text or as an attribute, in HTML and SVG.
std::string escaped(std::string_view raw);

namespace reporting {

/// The end of an element whose start tag is still open. A hint shows when the pointer is on it.
std::string closed_with_hint(std::string_view element, std::string_view hint);

/// At most `letters` long. The middle goes, since long names tend to differ at their ends.
std::string shortened(std::string_view words, std::size_t letters);

/// A generous estimate for a font of size 12, since the reader's machine chooses the font.
double width_of(std::string_view words);

/// Breaks at spaces into lines that fit a width.
std::vector<std::string> wrapped(std::string_view words, double width);

}  // namespace reporting
}  // namespace starling
