#pragma once

#include "models/backend/cpu/input_rows.h"
#include "models/backend/cpu/tuned_loss.h"

namespace starling {

/// Sums the clipped gradients of single examples on the tuned kernels, for a model that has a
/// chain_for_clipping(). Many examples go through the layers together. A dense layer's gradient for
/// one of them is never formed, since its norm is the product of those of its input and its error
/// (Goodfellow, 2015).
template <class T>
class ClippingNetwork {
 public:
  /// All that it is given must outlive it. The weights are flat, as the layout says.
  ClippingNetwork(const Chain& chain, const T* weights, const Dataset& data, const Split& split,
                  const CpuKernels<T>& kernels = cpu_kernels<T>());

  /// Adds to `sum`. Each of `singles` is a minibatch of one example.
  void add_clipped_gradients(std::span<const Minibatch> singles, double limit, T* sum);

 private:
  /// A layer or, with the kind kFlatten, a change between PyTorch's order and channels last.
  struct Step {
    ChainLayer layer;
    std::int64_t transposed_rows = 0;  ///< Of the matrix that a change of order transposes.
    const T* input = nullptr;
    AlignedVector<T> output, errors;  ///< The errors are those of the output.
    AlignedVector<T> kept;  ///< A convolution's patches, a pooling's winners, or dropout's factors.
    /// Of a convolution, with channels last: its filters, their transpose, and their gradients.
    AlignedVector<T> filters, transposed, gradient_of_each, gradient;

    std::int64_t patch() const {
      return std::int64_t{layer.window.height} * layer.window.width * layer.input.channels;
    }
  };

  void add_reordering(const Shape& shape, bool to_channels_last);
  void lay_out_filters(Step& step) const;
  void forward(Step& step, std::span<const Minibatch> singles);
  void convolve(Step& step, std::int64_t rows) const;
  /// Gives the errors of the step's input.
  void backward(const Step& step, std::int64_t rows, T* earlier);
  /// Adds this step's part of each example's squared norm.
  void measure(Step& step, std::span<double> squares);
  void add_scaled(Step& step, std::span<const T> factors, T* sum) const;

  const T* weights_;
  const CpuKernels<T>* kernels_;
  InputRows<T> reader_;
  TunedLoss<T> loss_;
  std::vector<Step> steps_;
  std::size_t first_trained_ = 0;
  std::int64_t chunk_ = 64;  ///< So many examples stay in the cache.
  AlignedVector<T> inputs_, scratch_, zeros_;
};

}  // namespace starling
