#pragma once

#include <array>

#include "models/backend/cpu/channel_norm.h"
#include "models/backend/cpu/gradient_sink.h"

namespace starling {

/// The layers of a chain that see an example as one row of numbers. See TunedChain.
template <class T>
class RowLayers {
 public:
  /// The layers must outlive it.
  RowLayers(std::span<const ChainLayer> layers, const CpuKernels<T>& kernels);

  void pack_for(const ChainPass<T>& pass, std::int64_t examples);
  const T* forward(const ChainPass<T>& pass, const T* input);
  /// Gives the error of the input, if that `is_needed`.
  const T* backward(const ChainPass<T>& pass, const T* error, GradientSink<T>& sink,
                    bool is_needed);

 private:
  struct Step {
    const ChainLayer* layer;
    std::int64_t inputs, outputs;
    const T* input = nullptr;
    AlignedVector<T> output;
    AlignedVector<T> factors;  ///< A dense layer's packed weight, or those of dropout.
    bool is_packed = false;
    std::vector<ChannelNorm<T>> norms;
  };

  void dense(const ChainPass<T>& pass, const Step& step, T* output) const;
  static void normalize(const ChainPass<T>& pass, Step& step, T* output);
  /// `earlier` gets the error of the step's input. It is null if that is not needed.
  void dense_backward(const ChainPass<T>& pass, const Step& step, const T* error,
                      GradientSink<T>& sink, T* earlier) const;
  static void norm_backward(const ChainPass<T>& pass, const Step& step, const T* error,
                            GradientSink<T>& sink, T* earlier);

  const CpuKernels<T>* kernels_;
  std::vector<Step> steps_;
  std::size_t first_trained_ = 0;
  std::array<AlignedVector<T>, 2> errors_;
  AlignedVector<T> zeros_;
};

}  // namespace starling
