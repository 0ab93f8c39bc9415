#pragma once

#include <algorithm>

#include "models/backend/cpu/images/geometry.h"

namespace starling {

/// A convolution's input with zeros around it, a block of images at a time.
class PaddedImages {
 public:
  /// A block has `fewest` images, or as many more as stay in the cache.
  PaddedImages(const ConvolutionShape& shape, Index fewest)
      : input_(shape.input), padding_(shape.window.padding) {
    constexpr Index kNumbersInCache = 1 << 14;
    const auto length = [&](std::size_t axis, Index input, Index output) {
      return std::max(((output - 1) * shape.window.stride[axis]) + shape.window.span(axis),
                      input + padding_[axis]);
    };
    padded_ = {length(0, input_.height, shape.output.height),
               length(1, input_.width, shape.output.width), input_.channels};
    block_ =
        even_part(shape.images, std::max({fewest, kNumbersInCache / padded_.numbers(), Index{1}}));
  }

  /// The numbers of scratch memory that it needs.
  Index scratch() const { return is_needed() ? rounded_up(block_ * padded_.numbers(), 16) : 0; }

  /// Where each window of a block starts.
  std::vector<Index> corners(const ConvolutionShape& shape) const {
    std::vector<Index> all;
    for (Index image = 0; image < block_; ++image) {
      for (Index y = 0; y < shape.output.height; ++y) {
        for (Index x = 0; x < shape.output.width; ++x)
          all.push_back(at(image, y * shape.window.stride[0], x * shape.window.stride[1]));
      }
    }
    return all;
  }
  /// Where each tap lies from there.
  std::vector<Index> taps(const SlidingWindow& window) const {
    std::vector<Index> all;
    for (Index y = 0; y < window.size[0]; ++y) {
      for (Index x = 0; x < window.size[1]; ++x)
        all.push_back(at(0, y * window.dilation[0], x * window.dilation[1]));
    }
    return all;
  }
  Index at(Index image, Index y, Index x) const {
    return (image * padded_.numbers()) + (y * padded_.line()) + (x * padded_.channels);
  }

  /// Calls `body(padded, first image, count)` for each block of `images`.
  template <class T, class Body>
  void read(const T* source, Index images, T* room, const Body& body) const {
    std::fill_n(room, scratch(), 0);
    for (Index first = 0; first < images; first += block_) {
      const Index count = std::min(block_, images - first);
      const T* own = source + (first * input_.numbers());
      for_each_line(count, [&](Index plain, Index padded) {
        std::copy_n(own + plain, input_.line(), room + padded);
      });
      body(is_needed() ? room : own, first, count);
    }
  }

  /// The same for a body that adds to padded images of zeros.
  template <class T, class Body>
  void write(T* target, Index images, T* room, const Body& body) const {
    for (Index first = 0; first < images; first += block_) {
      const Index count = std::min(block_, images - first);
      T* own = target + (first * input_.numbers());
      T* sums = is_needed() ? room : own;
      std::fill_n(sums, count * padded_.numbers(), 0);
      body(sums, first, count);
      for_each_line(count, [&](Index plain, Index padded) {
        std::copy_n(room + padded, input_.line(), own + plain);
      });
    }
  }

 private:
  bool is_needed() const { return padded_.numbers() != input_.numbers(); }

  template <class Visit>
  void for_each_line(Index images, const Visit& visit) const {
    for (Index image = 0, plain = 0; is_needed() && image < images; ++image) {
      for (Index y = 0; y < input_.height; ++y, plain += input_.line())
        visit(plain, at(image, y + padding_[0], padding_[1]));
    }
  }

  ImageSize input_;
  SlidingWindow::Pair padding_;
  ImageSize padded_;
  Index block_ = 1;
};

}  // namespace starling
