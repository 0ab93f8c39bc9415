#pragma once

#include "models/backend/cpu/channel_norm.h"
#include "models/backend/cpu/gradient_sink.h"
#include "models/backend/cpu/winograd.h"

namespace starling {

/// The layers that a chain starts with if it works on images. See TunedChain.
template <class T>
class ImageLayers {
 public:
  /// The layers must outlive it.
  ImageLayers(std::span<const ChainLayer> layers, const CpuKernels<T>& kernels);

  bool empty() const { return stages_.empty(); }
  const T* forward(const ChainPass<T>& pass, const T* input);
  void backward(const ChainPass<T>& pass, const T* error, GradientSink<T>& sink, T* input_error);

 private:
  struct Images {
    ImageGroup where;
    AlignedVector<T> values, errors;
  };
  /// Layers in this order, each of which may be absent. Those in the middle run as one kernel.
  struct Stage {
    const ChainLayer* convolution = nullptr;
    const ChainLayer* norm = nullptr;
    bool rectifies = false;
    const ChainLayer* pool = nullptr;
    const ChainLayer* dropout = nullptr;
    Shape input, output;

    ImageGroup sums_at;
    AlignedVector<T> sums;           ///< What the convolution gives, and later its error.
    std::vector<std::int64_t> taps;  ///< For each weight of a filter, its place in the input.
    std::optional<Winograd<T>> winograd;
    std::vector<ChannelNorm<T>> norms;
    AlignedVector<T> dropout_factors;  ///< Laid out as the output is.
  };

  static bool try_add(Stage& stage, const ChainLayer& layer);
  void lay_out(std::int64_t group);
  Pooling<T> pooling(std::size_t stage, std::int64_t channel);
  void convolve(const ChainPass<T>& pass, Stage& stage, const Images& input);
  void drop(const ChainPass<T>& pass, Stage& stage, Images& output);
  /// Turns the stage's sums into their errors.
  void unpool(std::size_t place, GradientSink<T>& sink);
  void find_input_error(const ChainPass<T>& pass, Stage& stage, Images& input) const;

  const CpuKernels<T>* kernels_;
  std::vector<Stage> stages_;
  std::size_t first_trained_ = 0;  ///< Of the stages.
  std::vector<Images> between_;    ///< Each stage's input, then the last one's output.
  AlignedVector<T> rows_, dropout_rows_, zeros_;
};

}  // namespace starling
