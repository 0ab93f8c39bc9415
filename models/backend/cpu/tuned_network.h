#pragma once

#include <utility>

#include "models/backend/cpu/input_rows.h"
#include "models/backend/cpu/tuned_chain.h"
#include "models/backend/cpu/tuned_loss.h"

namespace starling {

/// The tuned step of a model that is one Chain, from the stored examples to the new weights.
/// Weights and gradients are flat, as the layout says. One thread may use it at a time.
template <class T>
class TunedNetwork {
 public:
  static bool can_run(const Layout& layout, const Dataset& data);

  TunedNetwork(const Layout& layout, const Dataset& data, const Split& split,
               const CpuKernels<T>& kernels = cpu_kernels<T>());

  /// Of the mean loss plus l2/2 times the squared weights, with statistics as UpdateRule wants
  /// them.
  void gradient(const T* weights, const Minibatch& batch, T* out);

  /// Whether it can step on so many examples without forming the whole gradient first.
  bool steps_at_once(std::size_t examples) const {
    return !layout_->has_statistics() && std::cmp_less_equal(examples, chunk_);
  }
  /// A plain SGD step, written straight into `out`, which may be `weights`.
  void descend(const T* weights, const Minibatch& batch, double lr, T* out,
               Rounding rounding = Rounding::kNone);
  /// Any step that an Update describes, but for its l2, which is the minibatch's.
  void step(const Minibatch& batch, Update<T> update);
  /// Has the next descend() bring into the cache what the one after it will read.
  void look_ahead_to(const T* weights, std::span<const ExampleId> batch);

  Predictions predict(const T* weights, std::span<const ExampleId> examples, bool flip_labels);

 private:
  void start(const T* weights, const Minibatch& batch, bool is_training);
  /// Of `count` of the minibatch's examples, from its `first` on.
  const T* forward(const Minibatch& batch, std::int64_t first, std::int64_t count);
  /// Also the backward pass, into the sink.
  void train(const Minibatch& batch, std::int64_t first, std::int64_t count);

  const Layout* layout_;
  const Split* split_;
  InputRows<T> inputs_;
  TunedChain<T> chain_;
  TunedLoss<T> loss_;
  GradientSink<T> sink_;
  std::int64_t chunk_;  ///< Larger batches go through in pieces of this size, which stay in cache.
  bool reads_pixels_;   ///< Its first layer is a PixelLayer.
  ChainPass<T> pass_;
  std::vector<const std::uint8_t*> stored_images_;
  std::vector<Lookahead::Stretch> needed_next_;
  Lookahead lookahead_;
  const ExampleId* batch_to_fetch_ = nullptr;
  const ExampleId* batch_fetched_ = nullptr;  ///< It is only compared, since it may be gone.
};

}  // namespace starling
