#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace starling {

/// Safe as text or as an attribute, in HTML and SVG.
std::string escaped(std::string_view raw);

/// Okabe and Ito's colours, which colour-blind readers can tell apart. They repeat after 8.
const char* colour_of(std::size_t index);

/// Maps values to places along one side of a plot.
struct Axis {
  enum class Unit : std::uint8_t { kPlain, kSeconds, kBytes };

  std::string title;
  Unit unit = Unit::kPlain;
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  bool whole = false;  ///< Its ticks are whole numbers.

  /// From 0 to 1.
  double share(double value) const;
  std::vector<double> ticks() const;
  /// What a tick of 1 stands for, and its name, such as 3600 and "h".
  std::pair<double, std::string> scale() const;
  std::string label(double value) const;
};

/// An SVG drawing with a plot area.
class Canvas {
 public:
  Canvas(std::string title, double left, double plot_height);

  double x(double share) const { return left_ + (share * (kWidth - kRight - left_)); }
  /// From the bottom.
  double y(double share) const { return kTop + ((1 - share) * plot_height_); }

  void draw_x_axis(const Axis& axis);
  void draw_y_axis(const Axis& axis);
  void add(const std::string& element) { body_ += element + '\n'; }
  void write(double x, double y, std::string_view words, const char* anchor = "start");
  /// With words that show when the pointer is on it.
  void box(double x, double y, double width, double height, std::string_view fill,
           std::string_view hint, double opacity = 1);
  /// Adds to the key below the plot. `series` ties it to the page's switches.
  void add_to_key(std::string_view name, std::size_t colour, const std::string& attributes = "");

  std::string finish() const;

 private:
  static constexpr double kWidth = 640;
  static constexpr double kRight = 24;
  static constexpr double kTop = 14;

  std::string title_;
  double left_;
  double plot_height_;
  double key_x_ = 0;
  double key_y_ = 0;
  std::string body_;
};

/// At most `letters` long, without cutting a UTF-8 character.
std::string shortened(std::string_view words, std::size_t letters);

}  // namespace starling
