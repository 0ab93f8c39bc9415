#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <cstdint>
#include <span>
#include <vector>

#include "models/cpu/convolutions.h"
#include "models/cpu/kernels.h"
#include "models/data/dataset.h"
#include "models/layout.h"
#include "models/scores.h"

namespace starling {

/// The tuned step for Convolutions, if any, followed by dense layers with ReLU between: no autograd
/// graph, and buffers that are used again. Weights and gradients are flat, as the layout says. One
/// thread may use it at a time.
template <class T>
class TunedNetwork {
 public:
  static bool can_run(const Layout& layout);

  TunedNetwork(const Layout& layout, const Split& split,
               const CpuKernels<T>& kernels = cpu_kernels<T>());

  /// Larger batches go through in pieces of this size, which stay in cache.
  std::size_t chunk() const { return convolutions_.stages() > 0 ? kGroup : 120; }

  /// Of the mean cross-entropy plus l2/2 times the squared weights.
  void gradient(const T* weights, std::span<const ExampleId> batch, double l2, T* out);
  /// A plain SGD step on at most chunk() examples, written straight into `out`, which may be
  /// `weights`.
  void descend(const T* weights, std::span<const ExampleId> batch, double lr, double l2, T* out);
  /// Has the next step bring into the cache what the one after it will read.
  void look_ahead_to(const T* weights, std::span<const ExampleId> batch);
  Predictions predict(const T* weights, std::span<const ExampleId> examples);

 private:
  using Buffer = AlignedVector<T>;

  /// Lays the weights out for forward(), if this many examples make that worth while.
  void pack_for(const T* weights, std::size_t examples);
  void forward(const T* weights, std::span<const ExampleId> chunk);
  void read_inputs(std::span<const ExampleId> chunk, T* rows) const;
  const Block& dense_block(std::size_t layer) const {
    return layout_->blocks[2 * (convolutions_.stages() + layer)];
  }
  /// Subtracts from each example's logits their largest, and gives the exponentials of the results.
  T* exponentiate_logits(std::int64_t rows);
  PixelLayer<T> pixel_layer(const T* weight);
  /// target = beta base + alpha (the chunk's summed gradient). Any of `weights`, `base` and
  /// `target` may be the same. It follows forward().
  void accumulate(const T* weights, std::span<const ExampleId> chunk, T alpha, T beta,
                  const T* base, T* target);

  const Layout* layout_;
  const Split* split_;
  const CpuKernels<T>* kernels_;
  Convolutions<T> convolutions_;
  std::size_t depth_;
  std::int64_t classes_;
  bool reads_pixels_;  ///< Its first layer is a PixelLayer.
  std::vector<const std::uint8_t*> stored_images_;
  Buffer images_;
  std::vector<Buffer> packed_;  ///< For each dense layer.
  std::vector<bool> is_packed_;
  std::vector<Buffer> activations_;  ///< The dense layers' input, then each one's output.
  std::vector<Lookahead::Stretch> needed_next_;
  Lookahead lookahead_;
  const ExampleId* batch_to_fetch_ = nullptr;
  const ExampleId* batch_fetched_ = nullptr;  ///< It is only compared, since it may be gone.
  Buffer error_;
  Buffer earlier_error_;
};

}  // namespace starling
