#include "models/backend/cpu/images/planar_convolution.h"

#include "models/backend/cpu/images/padded_images.h"

namespace starling {
namespace {

/// Each channel is like one image, whose channels are the examples.
ConvolutionShape as_planes(ConvolutionShape shape) {
  const Index examples = std::exchange(shape.images, shape.input.channels);
  shape.input.channels = shape.output.channels = examples;
  return shape;
}

/// Vectors run along a line of pixels and examples, so they are full however few channels there
/// are.
template <class T>
class PlanarConvolution final : public Convolution<T> {
 public:
  PlanarConvolution(ConvolutionRole role, const ConvolutionShape& shape,
                    const CpuKernels<T>& kernels)
      : role_(role),
        planes_(as_planes(shape)),
        kernels_(&kernels),
        padded_(planes_, planes_.images),
        outputs_(evenly_spaced(shape.output.channels, planes_.output.numbers())) {
    for (Index channel = 0; channel < planes_.images; ++channel) {
      for (const Index tap : padded_.taps(shape.window))
        taps_.push_back(padded_.at(channel, 0, 0) + tap);
    }
    filters_ = evenly_spaced(std::ssize(outputs_), std::ssize(taps_));
    weights_ = evenly_spaced(std::ssize(taps_), 1);
    const bool is_forward = role == ConvolutionRole::kOutput;
    std::ranges::transform(is_forward ? weights_ : filters_, is_forward ? taps_ : outputs_,
                           std::back_inserter(steps_),
                           [](Index a, Index b) { return DepthStep{a, b}; });
  }

  Index scratch() const override { return padded_.scratch(); }

  void run(const Convolution<T>::Operands& given) const override {
    if (role_ == ConvolutionRole::kInputGradient) {
      padded_.write(given.result.target, planes_.images, given.scratch,
                    [&](T* sums, Index /*first*/, Index /*count*/) {
                      for (Index y = 0; y < planes_.output.height; ++y)
                        spread(given.first + (y * line()), given.second, sums + input_line(y));
                    });
      return;
    }
    padded_.read(given.first, planes_.images, given.scratch,
                 [&](const T* images, Index /*first*/, Index /*count*/) {
                   if (role_ == ConvolutionRole::kFilterGradient) {
                     correlate(images, given.second, given.result);
                     return;
                   }
                   for (Index y = 0; y < planes_.output.height; ++y)
                     convolve(images + input_line(y), given.second, given.bias,
                              given.result.target + (y * line()));
                 });
  }

 private:
  Index line() const { return planes_.output.line(); }
  Index input_line(Index y) const { return padded_.at(0, y * planes_.window.stride[0], 0); }

  void convolve(const T* images, const T* filters, const T* bias, T* out) const {
    multiply(*kernels_, {.rows = std::ssize(outputs_),
                         .columns = line(),
                         .depth = std::ssize(steps_),
                         .a = filters,
                         .a_rows = filters_.data(),
                         .b = images,
                         .steps = steps_.data(),
                         .c = out,
                         .c_rows = outputs_.data(),
                         .row_bias = bias,
                         .is_in_cache = true});
  }

  void spread(const T* errors, const T* filters, T* sums) const {
    multiply(*kernels_, {.rows = std::ssize(taps_),
                         .columns = line(),
                         .depth = std::ssize(steps_),
                         .a = filters,
                         .a_rows = weights_.data(),
                         .b = errors,
                         .steps = steps_.data(),
                         .c = sums,
                         .c_rows = taps_.data(),
                         .d = sums,
                         .d_rows = taps_.data(),
                         .is_in_cache = true});
  }

  void correlate(const T* images, const T* errors, Blend<T> result) const {
    // A band of lines stays in the nearest cache while the taps pass.
    constexpr Index kNumbersInABand = 1280;
    const Index band = even_part(planes_.output.height, parts_of(kNumbersInABand, line()));
    for (Index y = 0; y < planes_.output.height; y += band, result = result.continued()) {
      kernels_->dot_products(
          {.rows = std::ssize(outputs_),
           .columns = std::ssize(taps_),
           .depth = line(),
           .a = errors + (y * line()),
           .a_rows = outputs_.data(),
           .b = images + input_line(y),
           .c = result.target,
           .c_rows = filters_.data(),
           .d = result.before,
           .d_rows = filters_.data(),
           .alpha = result.alpha,
           .beta = result.beta},
          {taps_.data(), std::min(band, planes_.output.height - y), {line(), input_line(1)}});
    }
  }

  ConvolutionRole role_;
  ConvolutionShape planes_;
  const CpuKernels<T>* kernels_;
  PaddedImages padded_;
  std::vector<Index> outputs_;  ///< Where each plane of the output starts.
  std::vector<Index> taps_;     ///< For each weight of a filter, its place in the input.
  std::vector<Index> filters_, weights_;
  std::vector<DepthStep> steps_;
};

}  // namespace

template <class T>
std::unique_ptr<const Convolution<T>> make_planar_convolution(ConvolutionRole role,
                                                              const ConvolutionShape& shape,
                                                              const CpuKernels<T>& kernels) {
  return std::make_unique<PlanarConvolution<T>>(role, shape, kernels);
}

template std::unique_ptr<const Convolution<float>> make_planar_convolution(
    ConvolutionRole, const ConvolutionShape&, const CpuKernels<float>&);
template std::unique_ptr<const Convolution<double>> make_planar_convolution(
    ConvolutionRole, const ConvolutionShape&, const CpuKernels<double>&);

}  // namespace starling
