#pragma once

#include "models/backend/cpu/image_layers.h"
#include "models/backend/cpu/row_layers.h"

namespace starling {

/// A Chain on the tuned kernels: no autograd graph, and buffers that are used again. It holds the
/// activations between forward() and backward(), so one thread may use it at a time. Inputs,
/// outputs and errors have a row for each example, in PyTorch's order.
template <class T>
class TunedChain {
 public:
  /// The chain must outlive it.
  explicit TunedChain(const Chain& chain, const CpuKernels<T>& kernels = cpu_kernels<T>())
      : images_(std::span(chain.layers).first(image_layers_of(chain)), kernels),
        rows_(std::span(chain.layers).subspan(image_layers_of(chain)), kernels) {}

  bool has_images() const { return !images_.empty(); }

  /// Lays the weights out for the next passes, if this many examples make that worth while. It must
  /// be called whenever the weights have changed.
  void pack_for(const ChainPass<T>& pass, std::int64_t examples) { rows_.pack_for(pass, examples); }

  /// The input must last until backward(), and the output is valid until the next pass. With
  /// ChainPass::pixels, the input is null.
  const T* forward(const ChainPass<T>& pass, const T* input) {
    return rows_.forward(pass, has_images() ? images_.forward(pass, input) : input);
  }

  /// It follows a forward pass in training. `input_error` is empty if that is not needed.
  void backward(const ChainPass<T>& pass, const T* error, GradientSink<T>& sink,
                std::span<T> input_error) {
    error = rows_.backward(pass, error, sink, has_images() || !input_error.empty());
    if (has_images()) {
      images_.backward(pass, error, sink, input_error.data());
    } else {
      std::copy_n(error, input_error.size(), input_error.begin());
    }
  }

 private:
  /// A ReLU costs nothing in the kernel of the layer before it.
  static std::size_t image_layers_of(const Chain& chain) {
    const auto last =
        std::ranges::find_if(chain.layers.rbegin(), chain.layers.rend(), &ChainLayer::needs_image);
    const std::size_t count = chain.layers.rend() - last;
    const bool is_rectified = count > 0 && count < chain.layers.size() &&
                              chain.layers[count].kind == Layer::Kind::kRelu &&
                              chain.layers[count].input == last->output;
    return count + (is_rectified ? 1 : 0);
  }

  ImageLayers<T> images_;
  RowLayers<T> rows_;
};

}  // namespace starling
