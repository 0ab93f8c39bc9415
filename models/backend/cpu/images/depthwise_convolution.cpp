#include "models/backend/cpu/images/depthwise_convolution.h"

#include <algorithm>
#include <map>
#include <utility>

namespace starling {
namespace {

using Taps = std::vector<Depthwise::Tap>;

/// For each pixel of the output, the taps that fall inside the input. For the input's gradient it
/// is the other way round.
std::vector<Taps> taps_by_pixel(const ConvolutionShape& shape, bool is_for_input) {
  const SlidingWindow& window = shape.window;
  const Index channels = shape.groups;
  std::vector<Taps> all(is_for_input ? shape.input.pixels() : shape.output.pixels());
  for (Index out = 0; out < shape.output.pixels(); ++out) {
    for (Index tap = 0; tap < window.taps(); ++tap) {
      const auto place = [&](std::size_t axis, Index of_window, Index of_tap) {
        return (of_window * window.stride[axis]) + (of_tap * window.dilation[axis]) -
               window.padding[axis];
      };
      const Index y = place(0, out / shape.output.width, tap / window.size[1]);
      const Index x = place(1, out % shape.output.width, tap % window.size[1]);
      if (y < 0 || y >= shape.input.height || x < 0 || x >= shape.input.width) continue;
      const Index in = (y * shape.input.width) + x;
      all[is_for_input ? in : out].push_back(
          {(is_for_input ? out : in) * channels, tap * channels});
    }
  }
  return all;
}

/// Pixels that have the same taps go together. So edges and strides need no padded copy, which
/// would take as long as the few multiplications do.
template <class T>
class DepthwiseConvolution final : public Convolution<T> {
 public:
  DepthwiseConvolution(ConvolutionRole role, const ConvolutionShape& shape,
                       const CpuKernels<T>& kernels)
      : role_(role), shape_(shape), kernels_(&kernels) {
    constexpr Index kNumbersInCache = 1 << 14;
    const bool is_for_input = role == ConvolutionRole::kInputGradient;
    read_ = (is_for_input ? shape.output : shape.input).numbers();
    written_ = (is_for_input ? shape.input : shape.output).numbers();
    block_ = even_part(shape.images, parts_of(kNumbersInCache, shape.input.numbers()));
    std::map<Taps, Pixels> found;
    Index place = 0;
    for (Taps& taps : taps_by_pixel(shape, is_for_input)) {
      const Index corner = taps.empty() ? 0 : taps.front().source;
      for (Depthwise::Tap& tap : taps) tap.source -= corner;
      Pixels& alike = found[taps];
      alike.places.push_back(std::exchange(place, place + shape.groups));
      alike.corners.push_back(corner);
    }
    for (auto& [taps, alike] : found) {
      alike.taps = taps;
      alike.each = std::ssize(alike.places);
      for (Index i = 0; i < (block_ - 1) * alike.each; ++i) {
        alike.places.push_back(alike.places[i] + written_);
        alike.corners.push_back(alike.corners[i] + read_);
      }
      sets_.push_back(std::move(alike));
    }
    // The largest set reads an image in order, and the edges then find it in the cache.
    std::ranges::stable_sort(sets_, std::greater(), &Pixels::each);
  }

  Index scratch() const override { return shape_.window.taps() * shape_.groups; }

  void run(const Convolution<T>::Operands& given) const override {
    const Index taps = shape_.window.taps();
    const Index channels = shape_.groups;
    const bool is_for_filters = role_ == ConvolutionRole::kFilterGradient;
    T* const filters = given.scratch;
    if (is_for_filters) {
      std::fill_n(filters, scratch(), 0);
    } else {
      kernels_->transpose({channels, taps, given.second, taps, {filters}, channels});
    }
    for (Index first = 0; first < shape_.images; first += block_) {
      const T* const source = given.first + (first * read_);
      for (const Pixels& alike : sets_) {
        const Depthwise job{alike.each * std::min(block_, shape_.images - first), channels,
                            alike.places.data(), alike.corners.data(), alike.taps};
        if (is_for_filters) {
          kernels_->images.correlate_depthwise(job, source, given.second + (first * written_),
                                               filters);
        } else {
          kernels_->images.depthwise(job, source, filters, given.bias,
                                     given.result.target + (first * written_));
        }
      }
    }
    if (is_for_filters)
      kernels_->transpose({taps, channels, filters, channels, given.result, taps});
  }

 private:
  /// Those of a block of images, with `each` for one image.
  struct Pixels {
    Taps taps;
    Index each = 0;
    std::vector<Index> places, corners;
  };

  ConvolutionRole role_;
  ConvolutionShape shape_;
  const CpuKernels<T>* kernels_;
  Index read_, written_;  ///< The numbers of an image that has corners, and of one that has places.
  Index block_;
  std::vector<Pixels> sets_;
};

}  // namespace

template <class T>
std::unique_ptr<const Convolution<T>> make_depthwise_convolution(ConvolutionRole role,
                                                                 const ConvolutionShape& shape,
                                                                 const CpuKernels<T>& kernels) {
  return std::make_unique<DepthwiseConvolution<T>>(role, shape, kernels);
}

template std::unique_ptr<const Convolution<float>> make_depthwise_convolution(
    ConvolutionRole, const ConvolutionShape&, const CpuKernels<float>&);
template std::unique_ptr<const Convolution<double>> make_depthwise_convolution(
    ConvolutionRole, const ConvolutionShape&, const CpuKernels<double>&);

}  // namespace starling
