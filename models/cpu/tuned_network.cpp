#include "models/cpu/tuned_network.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sim/prefetch.h"

namespace starling {
namespace {

template <class Buffer>
auto* with_room(Buffer& buffer, std::int64_t count) {
  if (std::ssize(buffer) < count) buffer.resize(count);
  return buffer.data();
}

constexpr std::size_t kFetchedAhead = 3;

bool suits_pixel_layer(const Block& weight, const Split& split, std::int64_t strip) {
  // A layer as wide as a strip may be packed, and then adds in another order.
  return !split.pixels.empty() && split.normalization.mean.empty() &&
         weight.rows <= kMostPixelOutputs && weight.rows < strip &&
         weight.fan_in % kPixelMultiple == 0;
}

}  // namespace

template <class T>
bool TunedNetwork<T>::can_run(const Layout& layout) {
  auto rest = std::span(layout.layers).subspan(Convolutions<T>::layers_covered(layout));
  if (!rest.empty() && rest.front().kind == Layer::Kind::kFlatten) rest = rest.subspan(1);
  for (std::size_t i = 0; i < rest.size(); ++i) {
    if (rest[i].kind != (i % 2 == 0 ? Layer::Kind::kDense : Layer::Kind::kRelu)) return false;
  }
  return !rest.empty();
}

template <class T>
TunedNetwork<T>::TunedNetwork(const Layout& layout, const Split& split,
                              const CpuKernels<T>& kernels)
    : layout_(&layout),
      split_(&split),
      kernels_(&kernels),
      convolutions_(layout, kernels),
      depth_((layout.blocks.size() / 2) - convolutions_.stages()),
      classes_(layout.blocks.back().rows),
      reads_pixels_(convolutions_.stages() == 0 &&
                    suits_pixel_layer(dense_block(0), split, kernels.strip)),
      packed_(depth_),
      is_packed_(depth_),
      activations_(depth_ + 1) {}

template <class T>
void TunedNetwork<T>::read_inputs(std::span<const ExampleId> chunk, T* rows) const {
  const std::int64_t features = layout_->input.numbers();
  const Normalization& normal = split_->normalization;
  const bool was_fetched = chunk.data() == batch_fetched_;
  for (std::size_t i = 0; i < chunk.size(); ++i) {
    const ExampleId example = chunk[i];
    if (split_->pixels.empty()) {
      std::copy_n(&split_->numbers[example * features], features, rows);
    } else {
      // Examples lie far apart, so each would wait for main memory.
      for (std::size_t ahead = i == 0 ? 0 : i + kFetchedAhead;
           !was_fetched && ahead <= i + kFetchedAhead && ahead < chunk.size(); ++ahead)
        prefetch(&split_->pixels[chunk[ahead] * features], features);
      kernels_->scale_pixels(&split_->pixels[example * features], features, rows);
    }
    for (std::int64_t run = 0; !normal.mean.empty() && run < features / normal.run; ++run) {
      const auto mean = static_cast<T>(normal.mean[run % std::ssize(normal.mean)]);
      const auto deviation = static_cast<T>(normal.deviation[run % std::ssize(normal.mean)]);
      for (T& number : std::span(rows + (run * normal.run), normal.run))
        number = (number - mean) / deviation;
    }
    rows += features;
  }
}

template <class T>
void TunedNetwork<T>::pack_for(const T* weights, std::size_t examples) {
  constexpr std::size_t kFewestExamples = 100;
  for (std::size_t layer = 0; layer < depth_; ++layer) {
    const Block& weight = dense_block(layer);
    is_packed_[layer] = examples >= kFewestExamples && weight.rows >= kernels_->strip;
    if (!is_packed_[layer]) continue;
    kernels_->pack(
        {.columns = weight.rows, .depth = weight.fan_in, .weight = weights + weight.offset},
        with_room(packed_[layer], (weight.rows + kernels_->strip) * weight.fan_in));
  }
}

template <class T>
PixelLayer<T> TunedNetwork<T>::pixel_layer(const T* weight) {
  const Block& block = dense_block(0);
  return {std::ssize(stored_images_), block.rows, block.fan_in,
          stored_images_.data(),      weight,     &lookahead_};
}

template <class T>
void TunedNetwork<T>::forward(const T* weights, std::span<const ExampleId> chunk) {
  const std::int64_t rows = std::ssize(chunk);
  T* input = reads_pixels_ ? nullptr : with_room(activations_[0], rows * dense_block(0).fan_in);
  if (reads_pixels_) {
    const std::int64_t pixels = dense_block(0).fan_in;
    stored_images_.clear();
    for (const ExampleId example : chunk) {
      stored_images_.push_back(&split_->pixels[example * pixels]);
      if (chunk.data() != batch_fetched_) prefetch(stored_images_.back(), pixels);
    }
  } else if (convolutions_.stages() > 0) {
    read_inputs(chunk, with_room(images_, rows * layout_->input.numbers()));
    convolutions_.forward(weights, images_.data(), rows, input);
  } else {
    read_inputs(chunk, input);
  }
  for (std::size_t layer = 0; layer < depth_; ++layer) {
    const Block& weight = dense_block(layer);
    const std::int64_t bias = weight.offset + weight.count();
    const std::int64_t outputs = rows * weight.rows;
    T* output = with_room(activations_[layer + 1], outputs);
    const T* matrix = is_packed_[layer] ? packed_[layer].data() : weights + weight.offset;
    if (layer == 0 && reads_pixels_) {
      kernels_->pixel_forward(pixel_layer(matrix), weights + bias, output);
    } else {
      (is_packed_[layer] ? kernels_->packed_affine : kernels_->affine)(
          {rows, weight.rows, weight.fan_in, input, matrix, weights + bias, output, &lookahead_});
    }
    if (layer + 1 < depth_) {
      for (std::int64_t i = 0; i < outputs; ++i) output[i] = std::max<T>(output[i], 0);
    }
    input = output;
  }
}

template <class T>
T* TunedNetwork<T>::exponentiate_logits(std::int64_t rows) {
  T* const logits = activations_[depth_].data();
  for (T* row = logits; row < logits + (rows * classes_); row += classes_) {
    T top = row[0];
    for (std::int64_t c = 1; c < classes_; ++c) top = row[c] > top ? row[c] : top;
    for (std::int64_t c = 0; c < classes_; ++c) row[c] -= top;
  }
  kernels_->exponentials(logits, rows * classes_, with_room(error_, rows * classes_));
  return error_.data();
}

template <class T>
void TunedNetwork<T>::accumulate(const T* weights, std::span<const ExampleId> chunk, T alpha,
                                 T beta, const T* base, T* target) {
  if (base != target && beta != 0) {
    // All kernels but the pixel layer's work in place.
    const std::int64_t first = reads_pixels_ ? dense_block(0).count() : 0;
    std::copy(base + first, base + layout_->count, target + first);
  }
  const std::int64_t rows = std::ssize(chunk);
  T* error = exponentiate_logits(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::span<T> shares(error + (row * classes_), classes_);
    const T total = std::accumulate(shares.begin(), shares.end(), T{0});
    for (T& share : shares) share /= total;
    shares[split_->labels[chunk[row]]] -= 1;
  }
  for (std::size_t layer = depth_; layer-- > 0;) {
    const Block& weight = dense_block(layer);
    const std::int64_t bias = weight.offset + weight.count();
    const std::int64_t in = weight.fan_in;
    const std::int64_t out = weight.rows;
    const T* input = activations_[layer].data();
    error = error_.data();
    if (layer > 0 ||
        convolutions_.stages() > 0) {  // Before this layer's weights may be overwritten.
      T* earlier = with_room(earlier_error_, rows * in);
      kernels_->product({rows, in, out, error, out, 1, weights + weight.offset, earlier, 1, 0});
      for (std::int64_t i = 0; i < rows * in; ++i) earlier[i] = input[i] > 0 ? earlier[i] : 0;
    }
    if (layer == 0 && reads_pixels_) {
      kernels_->pixel_backward(pixel_layer(base), error, alpha, beta, target);
    } else {
      kernels_->product(
          {out, in, rows, error, 1, out, input, target + weight.offset, alpha, beta, &lookahead_});
    }
    const T one = 1;
    kernels_->product({1, out, rows, &one, 0, 0, error, target + bias, alpha, beta});
    error_.swap(earlier_error_);
  }
  if (convolutions_.stages() > 0)
    convolutions_.backward(weights, error_.data(), rows, alpha, beta, target);
}

template <class T>
void TunedNetwork<T>::gradient(const T* weights, std::span<const ExampleId> batch, double l2,
                               T* out) {
  pack_for(weights, batch.size());
  const T share = 1 / static_cast<T>(batch.size());
  for (std::size_t start = 0; start < batch.size(); start += this->chunk()) {
    const auto chunk = batch.subspan(start, std::min(this->chunk(), batch.size() - start));
    forward(weights, chunk);
    accumulate(weights, chunk, share, start == 0 ? static_cast<T>(l2) : 1,
               start == 0 ? weights : out, out);
  }
}

template <class T>
void TunedNetwork<T>::descend(const T* weights, std::span<const ExampleId> batch, double lr,
                              double l2, T* out) {
  pack_for(weights, batch.size());
  forward(weights, batch);
  accumulate(weights, batch, static_cast<T>(-lr / static_cast<double>(batch.size())),
             static_cast<T>(1 - (lr * l2)), weights, out);
  batch_fetched_ = lookahead_.first == lookahead_.end ? batch_to_fetch_ : nullptr;
  batch_to_fetch_ = nullptr;
  lookahead_ = {};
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
      need(&split_->numbers[example * features], features);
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
Predictions TunedNetwork<T>::predict(const T* weights, std::span<const ExampleId> examples) {
  pack_for(weights, examples.size());
  Predictions predictions;
  for (std::size_t start = 0; start < examples.size(); start += this->chunk()) {
    const auto chunk = examples.subspan(start, std::min(this->chunk(), examples.size() - start));
    forward(weights, chunk);
    const T* logits = activations_[depth_].data();
    for (const T* row = logits; row < logits + (chunk.size() * classes_); row += classes_)
      predictions.labels.push_back(std::max_element(row, row + classes_) - row);
    const T* powers = exponentiate_logits(std::ssize(chunk));
    for (const ExampleId example : chunk) {
      const T total = std::accumulate(powers, powers + classes_, T{0});
      predictions.losses.push_back(std::log(total) - logits[split_->labels[example]]);
      logits += classes_;
      powers += classes_;
    }
  }
  return predictions;
}

template class TunedNetwork<float>;
template class TunedNetwork<double>;

}  // namespace starling
