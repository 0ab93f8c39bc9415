#pragma once

#include <array>
#include <span>
#include <vector>

#include "models/backend/cpu/aligned_vector.h"

// Images are kept pixel by pixel, with their channels last. Vectors run along the channels.

namespace starling {

struct ImageSize {
  Index height = 1, width = 1, channels = 1;

  Index pixels() const { return height * width; }
  Index line() const { return width * channels; }
  Index numbers() const { return height * line(); }
};

/// Each pair is down and across.
struct SlidingWindow {
  using Pair = std::array<Index, 2>;
  Pair size{1, 1}, stride{1, 1}, padding{0, 0}, dilation{1, 1};

  Index taps() const { return size[0] * size[1]; }
  Index span(std::size_t axis) const { return ((size[axis] - 1) * dilation[axis]) + 1; }
};

struct ConvolutionShape {
  Index images = 1, groups = 1;
  ImageSize input, output;
  SlidingWindow window;
  /// Images are kept channel by channel instead, with a pixel's examples side by side. It then has
  /// no groups, and a stride of 1 across.
  bool has_examples_last = false;

  bool is_depthwise() const {
    return groups > 1 && groups == input.channels && groups == output.channels;
  }
};

/// Some pixels of a convolution in which each channel has one filter of its own. They all have the
/// same taps: out[places[i]] = Σ images[corners[i] + tap.source] × filters[tap.weight].
struct Depthwise {
  struct Tap {
    Index source, weight;
    auto operator<=>(const Tap&) const = default;
  };
  Index pixels, channels;
  const Index *places, *corners;
  std::span<const Tap> taps;
};

/// Which pixels of an input each pixel of the output is made from. That describes any pooling, and
/// also an enlargement by nearest neighbours.
struct PixelSources {
  ImageSize input, output;
  std::vector<Index> ends;     ///< For each output pixel, where its sources end.
  std::vector<Index> sources;  ///< As offsets in the input.
  /// What each output pixel's sum is multiplied by. Without these, it takes the largest source.
  std::vector<double> shares;
  bool uses_each_once = false;
  Index sources_each = 0;  ///< It is 0 unless all have equally many.
};

/// The gradient of a norm's input x is errors × scale + x × slope + intercept. Those three have a
/// row of channels for each image.
template <class T>
struct NormGradient {
  const T *x, *scale, *slope, *intercept;
};

/// Some small squares of pixels, such as tiles or filters, and their 6 × 6 places in Winograd's
/// method. Each place is a matrix with a row for each square.
struct Squares {
  struct Square {
    Index corner;
    /// Its rows and columns from the first up to the end lie inside the image.
    int end_row, end_column, first_row = 0, first_column = 0;
  };
  const Square* squares;
  Index count, channels;
  Index line, pixel;  ///< How far apart its pixels lie, down and across.
  Index place, row;   ///< How far apart the matrices and their rows lie. Rows fill whole vectors.
  const void* zeros = nullptr;  ///< A line of a square, which is read for one outside the image.
};

/// Winograd's method evaluates polynomials at 0, at plus and minus these two, and at infinity. They
/// round less than the usual 1 and 2.
inline constexpr double kNearPoint = 0.625;
inline constexpr double kFarPoint = 1.5;
inline constexpr int kTileSide = 6;

}  // namespace starling
