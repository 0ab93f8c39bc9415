#include "models/cpu/dense_network.h"

#include <algorithm>
#include <cmath>

namespace starling {
namespace {

template <class Buffer>
auto* with_room(Buffer& buffer, std::int64_t count) {
  if (std::ssize(buffer) < count) buffer.resize(count);
  return buffer.data();
}

/// Writes the softmax of `logits`, and returns the cross-entropy for `label`.
template <class T>
double softmax(const T* logits, std::int64_t classes, Label label, T* out) {
  const T top = *std::max_element(logits, logits + classes);
  T total = 0;
  for (std::int64_t c = 0; c < classes; ++c) total += out[c] = std::exp(logits[c] - top);
  for (std::int64_t c = 0; c < classes; ++c) out[c] /= total;
  return std::log(total) + (top - logits[label]);
}

}  // namespace

template <class T>
DenseNetwork<T>::DenseNetwork(const Layout& layout, const Split& split,
                              const CpuKernels<T>& kernels)
    : layout_(&layout),
      split_(&split),
      kernels_(&kernels),
      depth_(layout.blocks.size() / 2),
      classes_(layout.blocks.back().rows) {}

template <class T>
DenseNetwork<T>::Scratch& DenseNetwork<T>::forward(const T* weights,
                                                   std::span<const ExampleId> chunk) const {
  thread_local Scratch scratch;
  if (scratch.activations.size() <= depth_) scratch.activations.resize(depth_ + 1);
  const std::int64_t rows = std::ssize(chunk);
  const std::int64_t features = layout_->input.numbers();
  T* input = with_room(scratch.activations[0], rows * features);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t start = chunk[row] * features;
    if (split_->pixels.empty()) {
      std::copy_n(&split_->numbers[start], features, input + (row * features));
    } else {
      kernels_->scale_pixels(&split_->pixels[start], features, input + (row * features));
    }
  }
  for (std::size_t layer = 0; layer < depth_; ++layer) {
    const Block& weight = layout_->blocks[2 * layer];
    const Block& bias = layout_->blocks[(2 * layer) + 1];
    const std::int64_t outputs = rows * weight.rows;
    T* output = with_room(scratch.activations[layer + 1], outputs);
    kernels_->affine({rows, weight.rows, weight.fan_in, input, weights + weight.offset,
                      weights + bias.offset, output});
    if (layer + 1 < depth_) {
      for (std::int64_t i = 0; i < outputs; ++i) output[i] = std::max<T>(output[i], 0);
    }
    input = output;
  }
  return scratch;
}

template <class T>
void DenseNetwork<T>::accumulate(const T* weights, std::span<const ExampleId> chunk, T alpha,
                                 T beta, T* target) const {
  Scratch& scratch = forward(weights, chunk);
  const std::int64_t rows = std::ssize(chunk);
  T* error = with_room(scratch.error, rows * classes_);
  for (std::int64_t row = 0; row < rows; ++row) {
    const Label label = split_->labels[chunk[row]];
    softmax(&scratch.activations[depth_][row * classes_], classes_, label,
            error + (row * classes_));
    error[(row * classes_) + label] -= 1;
  }
  for (std::size_t layer = depth_; layer-- > 0;) {
    const Block& weight = layout_->blocks[2 * layer];
    const Block& bias = layout_->blocks[(2 * layer) + 1];
    const std::int64_t in = weight.fan_in;
    const std::int64_t out = weight.rows;
    const T* input = scratch.activations[layer].data();
    error = scratch.error.data();
    if (layer > 0) {  // Before this layer's weights may be overwritten.
      T* earlier = with_room(scratch.earlier_error, rows * in);
      kernels_->product({rows, in, out, error, out, 1, weights + weight.offset, earlier, 1, 0});
      for (std::int64_t i = 0; i < rows * in; ++i) earlier[i] = input[i] > 0 ? earlier[i] : 0;
    }
    kernels_->product({out, in, rows, error, 1, out, input, target + weight.offset, alpha, beta});
    const T one = 1;
    kernels_->product({1, out, rows, &one, 0, 0, error, target + bias.offset, alpha, beta});
    scratch.error.swap(scratch.earlier_error);
  }
}

template <class T>
void DenseNetwork<T>::gradient(const T* weights, std::span<const ExampleId> batch, double l2,
                               T* out) const {
  const T share = 1 / static_cast<T>(batch.size());
  if (l2 != 0) std::copy_n(weights, layout_->count, out);
  for (std::size_t start = 0; start < batch.size(); start += kChunk) {
    accumulate(weights, batch.subspan(start, std::min(kChunk, batch.size() - start)), share,
               start == 0 ? static_cast<T>(l2) : 1, out);
  }
}

template <class T>
void DenseNetwork<T>::descend(T* weights, std::span<const ExampleId> batch, double lr,
                              double l2) const {
  accumulate(weights, batch, static_cast<T>(-lr / static_cast<double>(batch.size())),
             static_cast<T>(1 - (lr * l2)), weights);
}

template <class T>
Predictions DenseNetwork<T>::predict(const T* weights, std::span<const ExampleId> examples) const {
  Predictions predictions;
  for (std::size_t start = 0; start < examples.size(); start += kChunk) {
    const auto chunk = examples.subspan(start, std::min(kChunk, examples.size() - start));
    Scratch& scratch = forward(weights, chunk);
    T* unused = with_room(scratch.error, classes_);
    const T* logits = scratch.activations[depth_].data();
    for (const ExampleId example : chunk) {
      predictions.labels.push_back(std::max_element(logits, logits + classes_) - logits);
      predictions.losses.push_back(softmax(logits, classes_, split_->labels[example], unused));
      logits += classes_;
    }
  }
  return predictions;
}

template class DenseNetwork<float>;
template class DenseNetwork<double>;

}  // namespace starling
