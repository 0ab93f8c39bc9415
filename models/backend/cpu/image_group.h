#pragma once

#include "models/backend/cpu/chain_pass.h"

namespace starling {

/// Where the numbers of a group of images lie: channel by channel, within a margin of zeros, and
/// with a pixel's examples side by side.
struct ImageGroup {
  ImageGroup() = default;
  /// Lines are padded to whole vectors of `lanes`.
  ImageGroup(const Shape& shape, int margin, std::int64_t group, std::int64_t lanes)
      : shape(shape),
        group(group),
        line((((shape.width + (2 * margin)) * group) + lanes - 1) / lanes * lanes),
        corner(margin * (line + group)) {
    // An odd number of cache lines, so that planes do not all fall on the same cache sets.
    constexpr std::int64_t kCacheLine = 16;
    const std::int64_t plane =
        (((line * (shape.height + (2 * margin))) + kCacheLine - 1) / kCacheLine * kCacheLine) |
        kCacheLine;
    for (int channel = 0; channel < shape.channels; ++channel) planes.push_back(channel * plane);
    numbers = (plane * shape.channels) + (2 * kCacheLine);  // Kernels read past the last line.
  }

  /// For each weight of a filter, its place relative to the corner of the margin.
  std::vector<std::int64_t> taps(const Window& filter) const {
    std::vector<std::int64_t> places;
    for (const std::int64_t plane : planes) {
      for (int y = 0; y < filter.height; ++y) {
        for (int x = 0; x < filter.width; ++x) places.push_back(plane + (y * line) + (x * group));
      }
    }
    return places;
  }

  /// From one row an example. The rest of the group gets zeros.
  template <class T>
  void spread(const T* rows, std::int64_t count, T* images) const {
    const std::int64_t each = shape.numbers();
    for_each_line([&](std::int64_t in_image, std::int64_t in_row) {
      for (std::int64_t row = 0; row < group; ++row) {
        T* to = images + in_image + row;
        for (std::int64_t x = 0; x < shape.width; ++x, to += group)
          *to = row < count ? rows[(row * each) + in_row + x] : 0;
      }
    });
  }

  template <class T>
  void gather(const T* images, std::int64_t count, T* rows) const {
    const std::int64_t each = shape.numbers();
    for_each_line([&](std::int64_t in_image, std::int64_t in_row) {
      for (std::int64_t row = 0; row < count; ++row) {
        const T* from = images + in_image + row;
        for (std::int64_t x = 0; x < shape.width; ++x, from += group)
          rows[(row * each) + in_row + x] = *from;
      }
    });
  }

  Shape shape;
  std::int64_t group = 0;
  std::int64_t line = 0;
  std::int64_t corner = 0;  ///< Where a plane's first pixel is.
  std::vector<std::int64_t> planes;
  std::int64_t numbers = 0;

 private:
  template <class Visit>
  void for_each_line(const Visit& visit) const {
    std::int64_t in_row = 0;
    for (const std::int64_t plane : planes) {
      for (std::int64_t y = 0; y < shape.height; ++y, in_row += shape.width)
        visit(plane + corner + (y * line), in_row);
    }
  }
};

}  // namespace starling
