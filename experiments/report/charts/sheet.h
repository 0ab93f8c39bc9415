#pragma once

#include <optional>

#include "experiments/report/charts/axis.h"
#include "experiments/report/charts/styles.h"

namespace starling::reporting {

/// What a figure has around its data.
struct Frame {
  std::string title;
  std::vector<std::string> panels;  ///< Their headings. A figure without a facet has one, unnamed.
  std::vector<std::string> notes;   ///< What a reader of the SVG alone must know.
};

/// A rectangle of a sheet with its two axes.
struct Plot {
  double left = 0, top = 0, width = 0, height = 0;
  Axis across, up;

  double right() const { return left + width; }
  double bottom() const { return top + height; }
  double x(double value) const { return left + (across.share(value) * width); }
  double y(double value) const { return bottom() - (up.share(value) * height); }
};

struct KeyEntry {
  std::string label;
  Style style;
  bool is_line = true;                ///< Otherwise it is a block of the colour.
  std::optional<std::size_t> series;  ///< Ties it to the page's switches.
};

/// One SVG, filled from the top: the plots, then the key, then the notes.
class Sheet {
 public:
  static constexpr double kUsualWidth = 640;

  explicit Sheet(Frame frame) : frame_(std::move(frame)) {}

  /// Draws the axes of a plot for each of the frame's panels. All have the same scales.
  std::vector<Plot> add_panels(const Axis& across, const Axis& up);
  /// Draws the axis of one plot that has room for labels of this width at its left.
  Plot add_rows(const Axis& across, double label_width, double height);

  void add(const std::string& element) { body_ += element + '\n'; }
  void write(double x, double y, std::string_view words, std::string_view attributes = "");
  /// A hint shows when the pointer is on it.
  void box(double x, double y, double width, double height, std::string_view fill,
           std::string_view hint = "");

  void add_key(const std::vector<KeyEntry>& entries);
  /// The key of a heat map whose darkest shade stands for `most`.
  void add_shades(std::string_view title, double most);
  void add_note(std::string note) { frame_.notes.push_back(std::move(note)); }

  std::string finish();

 private:
  void draw_across(const Plot& plot);
  void draw_up(const Plot& plot, bool with_labels);

  Frame frame_;
  double width_ = kUsualWidth;
  double filled_ = 0;  ///< The height that is taken so far.
  std::string body_;
};

inline constexpr std::string_view kAtMiddle = R"( text-anchor="middle")";
inline constexpr std::string_view kAtEnd = R"( text-anchor="end")";
inline constexpr std::string_view kBold = R"( font-weight="bold")";

}  // namespace starling::reporting
