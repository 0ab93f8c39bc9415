#include "models/backend/cpu/tuned_network.h"

#include <algorithm>

#include "sim/base/prefetch.h"

namespace starling {
namespace {

bool suits_pixel_layer(const ChainLayer& layer, const Split& split, std::int64_t strip) {
  // A layer as wide as a strip may be packed, and then adds in another order.
  const std::int64_t outputs = layer.output.numbers();
  return layer.kind == Layer::Kind::kDense && !split.pixels.empty() &&
         split.normalization.mean.empty() && outputs <= kMostPixelOutputs && outputs < strip &&
         layer.input.numbers() % kPixelMultiple == 0;
}

}  // namespace

template <class T>
bool TunedNetwork<T>::can_run(const Layout& layout, const Dataset& data) {
  return layout.chain && TunedLoss<T>::takes(data.task) &&
         layout.chain->layers.back().output.numbers() == data.outputs();
}

template <class T>
TunedNetwork<T>::TunedNetwork(const Layout& layout, const Dataset& data, const Split& split,
                              const CpuKernels<T>& kernels)
    : layout_(&layout),
      split_(&split),
      inputs_(data, split, kernels),
      chain_(*layout.chain, kernels),
      loss_(data, split, kernels),
      sink_(kernels),
      chunk_(chain_.has_images() ? 16 : 120),
      reads_pixels_(!inputs_.augments() &&
                    suits_pixel_layer(layout.chain->layers.front(), split, kernels.strip)) {}

template <class T>
void TunedNetwork<T>::start(const T* weights, const Minibatch& batch, bool is_training) {
  pass_ = {.weights = weights,
           .is_training = is_training,
           .draws = batch.draws,
           .lookahead = &lookahead_};
  chain_.pack_for(pass_, std::ssize(batch.examples));
}

template <class T>
const T* TunedNetwork<T>::forward(const Minibatch& batch, std::int64_t first, std::int64_t count) {
  pass_.rows = count;
  pass_.draws.first_example = first;
  const bool is_in_cache = &batch.examples[first] == batch_fetched_;
  if (!reads_pixels_)
    return chain_.forward(pass_, inputs_.read(batch, first, count, pass_.is_training, is_in_cache));
  const std::int64_t pixels = layout_->input.numbers();
  stored_images_.clear();
  for (const ExampleId example : batch.examples.subspan(first, count)) {
    stored_images_.push_back(&split_->pixels[example * pixels]);
    if (!is_in_cache) prefetch(stored_images_.back(), pixels);
  }
  pass_.pixels = stored_images_.data();
  return chain_.forward(pass_, nullptr);
}

template <class T>
void TunedNetwork<T>::train(const Minibatch& batch, std::int64_t first, std::int64_t count) {
  const T* errors = loss_.errors(forward(batch, first, count), batch.examples.subspan(first, count),
                                 batch.flip_labels);
  chain_.backward(pass_, errors, sink_, {});
}

template <class T>
void TunedNetwork<T>::gradient(const T* weights, const Minibatch& batch, T* out) {
  const std::int64_t length = std::ssize(batch.examples);
  const std::int64_t chunks = layout_->has_statistics() ? 1 : (length + chunk_ - 1) / chunk_;
  const T share = 1 / static_cast<T>(length);
  start(weights, batch, true);
  pass_.gradient = out;
  // Images are laid out once for chunks of nearly equal size.
  pass_.group = chain_.has_images() || chunks == 1 ? (length + chunks - 1) / chunks : chunk_;
  if (batch.l2 != 0) std::copy_n(weights, layout_->trainable, out);
  for (std::int64_t first = 0; first < length; first += pass_.group) {
    sink_.add_to(out, share, first == 0 ? static_cast<T>(batch.l2) : 1);
    train(batch, first, std::min(pass_.group, length - first));
  }
}

template <class T>
void TunedNetwork<T>::descend(const T* weights, const Minibatch& batch, double lr, T* out,
                              Rounding rounding) {
  const std::int64_t length = std::ssize(batch.examples);
  start(weights, batch, true);
  sink_.add_to(out, static_cast<T>(-lr / static_cast<double>(length)),
               static_cast<T>(1 - (lr * batch.l2)), rounding);
  if (out != weights) {
    // All kernels but the pixel layer's work in place.
    const ChainLayer& layer = layout_->chain->layers.front();
    const std::int64_t skipped = reads_pixels_ && layer.weight.offset == 0 ? layer.flops() / 2 : 0;
    std::copy(weights + skipped, weights + layout_->count, out + skipped);
    if (skipped > 0) sink_.read_first_from(weights);
  }
  train(batch, 0, length);
  batch_fetched_ = lookahead_.first == lookahead_.end ? batch_to_fetch_ : nullptr;
  batch_to_fetch_ = nullptr;
  lookahead_ = {};
}

template <class T>
void TunedNetwork<T>::step(const Minibatch& batch, Update<T> update) {
  update.l2 = static_cast<T>(batch.l2);
  start(update.weights, batch, true);
  sink_.update_by(update, 1 / static_cast<T>(batch.examples.size()));
  train(batch, 0, std::ssize(batch.examples));
}

template <class T>
void TunedNetwork<T>::look_ahead_to(const T* weights, std::span<const ExampleId> batch) {
  // More would push what the present step needs out of the cache.
  constexpr std::int64_t kMostBytes = 128 << 10;
  const std::int64_t features = layout_->input.numbers();
  needed_next_.clear();
  std::int64_t total = 0;
  const auto need = [&](const auto* numbers, std::int64_t count) {
    total += count * static_cast<std::int64_t>(sizeof *numbers);
    if (total > kMostBytes) return;
    needed_next_.push_back(
        {reinterpret_cast<const char*>(numbers), reinterpret_cast<const char*>(numbers + count)});
  };
  need(weights, layout_->count);
  for (const ExampleId example : batch) {
    prefetch(split_->labels[example]);
    if (split_->pixels.empty()) {
      need(&split_->numbers[split_->windows.first_number(example, features)], features);
    } else {
      need(&split_->pixels[example * features], features);
    }
  }
  // A first touch waits while its page is looked up. Side by side, these waits overlap.
  for (const Lookahead::Stretch& stretch : needed_next_) {
    __builtin_prefetch(stretch.next, 0, 2);
    __builtin_prefetch(stretch.end - 1, 0, 2);
  }
  batch_to_fetch_ = total <= kMostBytes ? batch.data() : nullptr;
  lookahead_ = {needed_next_.data(), needed_next_.data() + needed_next_.size()};
}

template <class T>
Predictions TunedNetwork<T>::predict(const T* weights, std::span<const ExampleId> examples,
                                     bool flip_labels) {
  const Minibatch all{examples};
  start(weights, all, false);
  pass_.group = chunk_;
  Predictions predictions;
  for (std::int64_t first = 0; first < std::ssize(examples); first += chunk_) {
    const std::int64_t count = std::min(chunk_, std::ssize(examples) - first);
    loss_.add_predictions(forward(all, first, count), examples.subspan(first, count), flip_labels,
                          predictions);
  }
  return predictions;
}

template class TunedNetwork<float>;
template class TunedNetwork<double>;

}  // namespace starling
