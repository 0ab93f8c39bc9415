#include "models/backend/cpu/images/convolution.h"

#include <algorithm>
#include <optional>

#include "models/backend/cpu/images/depthwise_convolution.h"
#include "models/backend/cpu/images/padded_images.h"
#include "models/backend/cpu/images/planar_convolution.h"
#include "models/backend/cpu/images/winograd.h"

namespace starling {
namespace {

/// With a stride of 1, the input's gradient is a convolution of the errors with mirrored filters.
std::optional<ConvolutionShape> mirrored(ConvolutionShape shape) {
  SlidingWindow& window = shape.window;
  for (const std::size_t axis : {0, 1}) {
    window.padding[axis] = window.span(axis) - 1 - window.padding[axis];
    if (window.stride[axis] != 1 || window.padding[axis] < 0) return std::nullopt;
  }
  std::swap(shape.input, shape.output);
  return shape;
}

/// A product that reads the windows where they lie, for each group.
template <class T>
class DirectConvolution final : public Convolution<T> {
 public:
  using Operands = Convolution<T>::Operands;

  DirectConvolution(ConvolutionRole role, const ConvolutionShape& shape,
                    const CpuKernels<T>& kernels)
      : role_(role),
        shape_(shape),
        kernels_(&kernels),
        inputs_(shape.input.channels / shape.groups),
        outputs_(shape.output.channels / shape.groups),
        padded_(shape, parts_of(kFewestPixels, shape.output.pixels())),
        corners_(padded_.corners(shape)),
        taps_(padded_.taps(shape.window)),
        pixels_(evenly_spaced(std::ssize(corners_), shape.output.channels)) {
    if (role == ConvolutionRole::kInputGradient) {
      steps_ = evenly_spaced(outputs_, {1, std::ssize(taps_) * inputs_});
      if (shape.input.channels % kernels.lanes != 0) take_pixels_by_column();
      return;
    }
    for (Index channel = 0; channel < inputs_; ++channel) {
      for (const Index tap : taps_) in_window_.push_back(tap + channel);
    }
    const bool is_forward = role == ConvolutionRole::kOutput;
    in_filters_ = evenly_spaced(std::ssize(in_window_), is_forward ? 1 : shape.output.channels);
    std::ranges::transform(is_forward ? in_window_ : corners_, is_forward ? in_filters_ : pixels_,
                           std::back_inserter(steps_),
                           [](Index a, Index b) { return DepthStep{a, b}; });
    if (is_forward) same_row_.resize(corners_.size());
  }

  Index scratch() const override {
    return padded_.scratch() +
           (role_ == ConvolutionRole::kOutput ? 0 : weights() * shape_.output.channels);
  }

  void run(const Operands& given) const override {
    // The filters, or their gradient, with the channels that are written side by side.
    T* const filters = given.scratch + padded_.scratch();
    const Index taps = std::ssize(taps_);
    if (role_ == ConvolutionRole::kInputGradient) {
      for (Index first = 0; first < shape_.output.channels * weights(); first += weights())
        kernels_->transpose(
            {inputs_, taps, given.second + first, taps, {filters + first}, inputs_});
      padded_.write(given.result.target, shape_.images, given.scratch,
                    [&](T* sums, Index first, Index count) {
                      spread(given.first + (first * shape_.output.numbers()), filters, count, sums);
                    });
      return;
    }
    padded_.read(given.first, shape_.images, given.scratch,
                 [&](const T* images, Index first, Index count) {
                   for (Index group = 0; group < shape_.groups; ++group)
                     multiply(*kernels_, of_windows(given, images, first, count, group));
                 });
    if (role_ == ConvolutionRole::kFilterGradient)
      kernels_->transpose({weights(), shape_.output.channels, filters, shape_.output.channels,
                           given.result, weights()});
  }

 private:
  /// Each block reads all the filters, and must be worth that.
  static constexpr Index kFewestPixels = 256;

  /// Of one filter.
  Index weights() const { return inputs_ * std::ssize(taps_); }

  /// A load waits for an earlier store that overlaps it in part, as neighbours in a line do.
  void take_pixels_by_column() {
    const auto [height, width, channels] = shape_.output;
    for (std::vector<Index>* table : {&corners_, &pixels_}) {
      const std::vector<Index> by_line = *table;
      for (Index i = 0; i < std::ssize(by_line); ++i) {
        const Index pixel = i % (height * width);
        (*table)[i] = by_line[i - pixel + (pixel % height * width) + (pixel / height)];
      }
    }
  }

  Product<T> of_windows(const Operands& given, const T* images, Index first, Index count,
                        Index group) const {
    const Index pixels = count * shape_.output.pixels();
    const Index column = group * outputs_;
    const Index before = (first * shape_.output.numbers()) + column;
    Product<T> job{.columns = outputs_, .a = images + (group * inputs_), .steps = steps_.data()};
    if (role_ == ConvolutionRole::kOutput) {
      job.rows = pixels;
      job.depth = std::ssize(steps_);
      job.a_rows = corners_.data();
      job.b = given.second + (column * weights());
      job.b_column = weights();
      job.c = given.result.target + before;
      job.c_rows = pixels_.data();
      job.d = given.bias != nullptr ? given.bias + column : nullptr;
      job.d_rows = same_row_.data();
      return job;
    }
    job.rows = std::ssize(in_window_);
    job.depth = pixels;
    job.a_rows = in_window_.data();
    job.b = given.second + before;
    job.c = given.scratch + padded_.scratch() + column;
    job.c_rows = job.d_rows = in_filters_.data();
    job.d = first > 0 ? job.c : nullptr;
    return job;
  }

  /// Adds each pixel's errors, through the filters, to its window.
  void spread(const T* errors, const T* filters, Index count, T* sums) const {
    // The taps of a line may lie side by side in both, and then make one long row.
    const Index joined =
        shape_.groups == 1 && shape_.window.dilation[1] == 1 ? shape_.window.size[1] : 1;
    for (Index group = 0; group < shape_.groups; ++group) {
      for (Index tap = 0; tap < std::ssize(taps_); tap += joined) {
        T* target = sums + taps_[tap] + (group * inputs_);
        multiply(*kernels_,
                 {.rows = count * shape_.output.pixels(),
                  .columns = joined * inputs_,
                  .depth = outputs_,
                  .a = errors + (group * outputs_),
                  .a_rows = pixels_.data(),
                  .b = filters + (((group * outputs_ * std::ssize(taps_)) + tap) * inputs_),
                  .steps = steps_.data(),
                  .c = target,
                  .c_rows = corners_.data(),
                  .d = target,
                  .d_rows = corners_.data()});
      }
    }
  }

  ConvolutionRole role_;
  ConvolutionShape shape_;
  const CpuKernels<T>* kernels_;
  Index inputs_, outputs_;  ///< The channels of a group.
  PaddedImages padded_;
  std::vector<Index> corners_, taps_, pixels_;
  std::vector<Index> in_window_, in_filters_;  ///< Of each weight of a filter.
  std::vector<Index> same_row_;
  std::vector<DepthStep> steps_;
};

}  // namespace

template <class T>
std::unique_ptr<const Convolution<T>> Convolution<T>::make(ConvolutionRole role,
                                                           const ConvolutionShape& shape,
                                                           const CpuKernels<T>& kernels) {
  if (shape.has_examples_last) return make_planar_convolution(role, shape, kernels);
  if (shape.is_depthwise()) return make_depthwise_convolution(role, shape, kernels);
  const std::optional<ConvolutionShape> as_output =
      role == ConvolutionRole::kInputGradient ? mirrored(shape) : std::nullopt;
  const ConvolutionRole own_role = as_output ? ConvolutionRole::kOutput : role;
  const ConvolutionShape& own = as_output ? *as_output : shape;
  if (own_role != ConvolutionRole::kInputGradient &&
      winograd_work(own, kernels.lanes) < direct_work(role, shape, kernels.lanes))
    return make_winograd(own_role, own, as_output.has_value(), kernels);
  return std::make_unique<DirectConvolution<T>>(role, shape, kernels);
}

bool suits_examples_last(const ConvolutionShape& shape, bool input_has_them_last, Index lanes) {
  const Index line = shape.images * shape.output.width;
  if (shape.groups > 1 || shape.window.stride[1] > 1 || shape.images == 1 ||
      winograd_work(shape, lanes) < direct_work(ConvolutionRole::kOutput, shape, lanes) * 3 / 4)
    return false;
  const auto lanes_used = [&](Index count) {
    return static_cast<double>(count) / static_cast<double>(rounded_up(count, lanes));
  };
  // A change of layout costs two copies, and wide layers are best with their channels last.
  const bool stays = input_has_them_last && shape.input.channels < lanes;
  return lanes_used(line) * (stays ? 1.25 : 0.75) > lanes_used(shape.output.channels);
}

template class Convolution<float>;
template class Convolution<double>;

}  // namespace starling
