#pragma once

#include "models/backend/cpu/image_group.h"

namespace starling {

/// A 3x3 convolution by F(2x2, 3x3) of Lavin and Gray, Fast algorithms for convolutional neural
/// networks, CVPR 2016. A tile of 2x2 outputs takes 16 products for each pair of channels, not 36.
template <class T>
class Winograd {
 public:
  /// With few channels, the transforms cost more than they save.
  static bool suits(const ChainLayer& layer) {
    constexpr int kFewestChannels = 16;
    return layer.window.height == 3 && layer.window.width == 3 && layer.window.padding <= 2 &&
           std::min(layer.input.channels, layer.output.channels) >= kFewestChannels;
  }

  Winograd(const ChainLayer& layer, const CpuKernels<T>& kernels)
      : kernels_(&kernels),
        inputs_(layer.input.channels),
        outputs_(layer.output.channels),
        padding_(layer.window.padding) {}

  /// It writes only the pixels of `out`, and leaves its margins and padding alone.
  void forward(const T* filters, const T* bias, const ImageGroup& in, const T* input,
               const ImageGroup& out, T* output);
  /// The error of the last forward pass's input, from that of its output.
  void backward(const ImageGroup& out, const T* error, const ImageGroup& in, T* input_error);

  /// filters = beta filters + alpha (their summed gradient). The padding of the error's lines must
  /// be zero.
  void add_gradient(const ImageGroup& in, const T* input, const ImageGroup& out, const T* error,
                    T alpha, T beta, T* filters);

 private:
  void transform_filters(const T* filters);
  /// Going back is a convolution too, with the filters turned round and the channels swapped.
  void convolve(const ImageGroup& from, const T* source, const ImageGroup& to, T* target,
                const T* bias, bool goes_back);

  const CpuKernels<T>* kernels_;
  std::int64_t inputs_, outputs_;
  int padding_;
  AlignedVector<T> line_gradients_;
  AlignedVector<T> filters_;  ///< For each of a tile's 16 places, a matrix of outputs × inputs.
};

}  // namespace starling
