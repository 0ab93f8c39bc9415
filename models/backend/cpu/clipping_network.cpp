#include "models/backend/cpu/clipping_network.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "models/backend/cpu/windows.h"

namespace starling {
namespace {

/// Transposes each of `count` matrices that lie one after another.
template <class T>
void transpose_each(const T* from, std::int64_t count, std::int64_t rows, std::int64_t columns,
                    T* to) {
  for (std::int64_t matrix = 0; matrix < count; ++matrix, to += rows * columns) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) to[(column * rows) + row] = *from++;
    }
  }
}

template <class T>
double sum_of_squares(const T* numbers, std::int64_t count) {
  // Several sums at once fill a vector, and round less than a single long one.
  constexpr std::int64_t kLanes = 32;
  std::array<T, kLanes> sums{};
  std::int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    for (std::int64_t lane = 0; lane < kLanes; ++lane)
      sums[lane] += numbers[done + lane] * numbers[done + lane];
  }
  return std::inner_product(numbers + done, numbers + count, numbers + done,
                            std::accumulate(sums.begin(), sums.end(), 0.0));
}

}  // namespace

template <class T>
ClippingNetwork<T>::ClippingNetwork(const Chain& chain, const T* weights, const Dataset& data,
                                    const Split& split, const CpuKernels<T>& kernels)
    : weights_(weights),
      kernels_(&kernels),
      reader_(data, split, kernels),
      loss_(data, split, kernels) {
  using enum Layer::Kind;
  constexpr std::int64_t kChunkOfImages = 8;
  std::optional<Shape> channels_last;
  for (const ChainLayer& layer : chain.layers) {
    const bool heeds_order = layer.kind != kRelu && layer.kind != kTanh;
    if (heeds_order && channels_last && (!layer.needs_image() || *channels_last != layer.input))
      add_reordering(*std::exchange(channels_last, {}), false);
    if (layer.needs_image()) {
      if (!channels_last) add_reordering(layer.input, true);
      channels_last = layer.output;
      chunk_ = kChunkOfImages;
    }
    steps_.push_back({layer});
    if (layer.kind == kConvolution) lay_out_filters(steps_.back());
    with_room(zeros_, layer.output.numbers());
  }
  if (channels_last) add_reordering(*channels_last, false);
  while (!steps_[first_trained_].layer.weight.is_trained()) ++first_trained_;
}

template <class T>
void ClippingNetwork<T>::add_reordering(const Shape& shape, bool to_channels_last) {
  if (shape.channels == 1 || shape.positions() == 1) return;
  steps_.push_back({{Layer::Kind::kFlatten, shape, shape},
                    to_channels_last ? shape.channels : shape.positions()});
}

template <class T>
void ClippingNetwork<T>::lay_out_filters(Step& step) const {
  const std::int64_t filters = step.layer.output.channels;
  const std::int64_t channels = step.layer.input.channels;
  const std::int64_t count = filters * step.patch();
  transpose_each(weights_ + step.layer.weight.offset, filters, channels, step.patch() / channels,
                 with_room(step.filters, count));
  transpose_each(step.filters.data(), 1, filters, step.patch(), with_room(step.transposed, count));
}

template <class T>
void ClippingNetwork<T>::convolve(Step& step, std::int64_t rows) const {
  const ChainLayer& layer = step.layer;
  const std::int64_t filters = layer.output.channels;
  const std::int64_t windows = layer.output.positions();
  T* patches = with_room(step.kept, rows * windows * step.patch());
  const T* bias = layer.bias.exists() ? weights_ + layer.bias.offset : zeros_.data();
  for (std::int64_t row = 0; row < rows; ++row, patches += windows * step.patch()) {
    T* output = &step.output[row * layer.output.numbers()];
    cut_patches(layer, step.input + (row * layer.input.numbers()), patches);
    for (std::int64_t window = 0; window < windows; ++window)
      std::copy_n(bias, filters, output + (window * filters));
    kernels_->product({windows, filters, step.patch(), patches, step.patch(), 1,
                       step.transposed.data(), output, 1, 1});
  }
}

template <class T>
void ClippingNetwork<T>::forward(Step& step, std::span<const Minibatch> singles) {
  using enum Layer::Kind;
  const ChainLayer& layer = step.layer;
  const std::int64_t rows = std::ssize(singles);
  const std::int64_t in = layer.input.numbers();
  const std::int64_t out = layer.output.numbers();
  const T* input = step.input;
  T* output = with_room(step.output, rows * out);
  if (layer.kind == kDense) {
    const T* bias = layer.bias.exists() ? weights_ + layer.bias.offset : zeros_.data();
    kernels_->affine({rows, out, in, input, weights_ + layer.weight.offset, bias, output});
  } else if (layer.kind == kConvolution) {
    convolve(step, rows);
  } else if (layer.kind == kRelu) {
    std::transform(input, input + (rows * in), output, [](T x) { return std::max<T>(x, 0); });
  } else if (layer.kind == kTanh) {
    kernels_->tanh(input, rows * in, output);
  } else if (layer.kind == kFlatten) {
    transpose_each(input, rows, step.transposed_rows, in / step.transposed_rows, output);
  } else if (layer.kind == kAveragePool) {
    std::fill_n(output, rows * out, 0);
    for (std::int64_t row = 0; row < rows; ++row)
      add_window_means(layer, input + (row * in), output + (row * out), false);
  } else if (layer.kind == kMaxPool) {
    T* winners = with_room(step.kept, rows * out);
    for (std::int64_t row = 0; row < rows; ++row)
      pool_largest(layer, input + (row * in), output + (row * out), winners + (row * out));
  } else {
    T* factors = with_room(step.kept, rows * out);
    for (std::int64_t row = 0; row < rows; ++row)
      ChainPass<T>{.rows = 1, .draws = singles[row].draws}.draw_dropout(*kernels_, layer,
                                                                        factors + (row * out));
    std::transform(input, input + (rows * in), factors, output, std::multiplies());
  }
}

template <class T>
void ClippingNetwork<T>::backward(const Step& step, std::int64_t rows, T* earlier) {
  using enum Layer::Kind;
  const ChainLayer& layer = step.layer;
  const std::int64_t in = layer.input.numbers();
  const std::int64_t out = layer.output.numbers();
  const T* errors = step.errors.data();
  const T* end = errors + (rows * out);
  if (layer.kind == kDense) {
    kernels_->product(
        {rows, in, out, errors, out, 1, weights_ + layer.weight.offset, earlier, 1, 0});
  } else if (layer.kind == kRelu) {
    std::transform(errors, end, step.output.begin(), earlier,
                   [](T e, T y) { return y > 0 ? e : 0; });
  } else if (layer.kind == kTanh) {
    std::transform(errors, end, step.output.begin(), earlier,
                   [](T e, T y) { return e * (1 - (y * y)); });
  } else if (layer.kind == kDropout) {
    std::transform(errors, end, step.kept.begin(), earlier, std::multiplies());
  } else if (layer.kind == kFlatten) {
    transpose_each(errors, rows, in / step.transposed_rows, step.transposed_rows, earlier);
  }
  if (!layer.needs_image()) return;
  std::fill_n(earlier, rows * in, 0);
  for (std::int64_t row = 0; row < rows; ++row, errors += out, earlier += in) {
    if (layer.kind == kMaxPool) {
      add_errors_of_largest(layer, errors, &step.kept[row * out], earlier);
    } else if (layer.kind == kAveragePool) {
      add_window_means(layer, errors, earlier, true);
    } else {
      const std::int64_t filters = layer.output.channels;
      const std::int64_t windows = layer.output.positions();
      T* patches = with_room(scratch_, windows * step.patch());
      kernels_->product(
          {windows, step.patch(), filters, errors, filters, 1, step.filters.data(), patches, 1, 0});
      add_patches(layer, patches, earlier);
    }
  }
}

template <class T>
void ClippingNetwork<T>::measure(Step& step, std::span<double> squares) {
  const ChainLayer& layer = step.layer;
  const std::int64_t in = layer.input.numbers();
  const std::int64_t out = layer.output.numbers();
  const std::int64_t filters = layer.output.channels;
  const std::int64_t windows = layer.output.positions();
  const std::int64_t each = filters * (step.patch() + 1);
  for (std::int64_t row = 0; row < std::ssize(squares); ++row) {
    const T* errors = &step.errors[row * out];
    if (layer.kind == Layer::Kind::kDense) {
      squares[row] += sum_of_squares(errors, out) *
                      (sum_of_squares(step.input + (row * in), in) + (layer.bias.exists() ? 1 : 0));
      continue;
    }
    // The bias's gradient follows that of the filters, and is zero if there is no bias.
    T* gradient = with_room(step.gradient_of_each, std::ssize(squares) * each) + (row * each);
    kernels_->product({filters, step.patch(), windows, errors, 1, filters,
                       &step.kept[row * windows * step.patch()], gradient, 1, 0});
    const T one = 1;
    if (layer.bias.exists())
      kernels_->product({1, filters, windows, &one, 0, 0, errors, gradient + each - filters, 1, 0});
    squares[row] += sum_of_squares(gradient, each);
  }
}

template <class T>
void ClippingNetwork<T>::add_scaled(Step& step, std::span<const T> factors, T* sum) const {
  const ChainLayer& layer = step.layer;
  const std::int64_t rows = std::ssize(factors);
  if (layer.kind == Layer::Kind::kConvolution) {
    const std::int64_t each = layer.output.channels * (step.patch() + 1);
    kernels_->product({1, each, rows, factors.data(), 0, 1, step.gradient_of_each.data(),
                       with_room(step.gradient, each), 1, 1});
    return;
  }
  const std::int64_t out = layer.output.numbers();
  T* errors = step.errors.data();
  if (layer.bias.exists())
    kernels_->product({1, out, rows, factors.data(), 0, 1, errors, sum + layer.bias.offset, 1, 1});
  for (std::int64_t row = 0; row < rows; ++row) {
    for (T& error : std::span(errors + (row * out), out)) error *= factors[row];
  }
  kernels_->product({out, layer.input.numbers(), rows, errors, 1, out, step.input,
                     sum + layer.weight.offset, 1, 1});
}

template <class T>
void ClippingNetwork<T>::add_clipped_gradients(std::span<const Minibatch> singles, double limit,
                                               T* sum) {
  const std::int64_t features = steps_.front().layer.input.numbers();
  for (Step& step : steps_) step.gradient.clear();
  while (!singles.empty()) {
    const std::span<const Minibatch> chunk = singles.first(std::min(chunk_, std::ssize(singles)));
    singles = singles.subspan(chunk.size());
    const std::int64_t rows = std::ssize(chunk);
    ExampleIds examples;
    T* next_input = with_room(inputs_, rows * features);
    for (const Minibatch& single : chunk) {
      examples.push_back(single.examples.front());
      next_input = std::copy_n(reader_.read(single, 0, 1, true, false), features, next_input);
    }
    const T* values = inputs_.data();
    for (Step& step : steps_) {
      step.input = values;
      forward(step, chunk);
      with_room(step.errors, rows * step.layer.output.numbers());
      values = step.output.data();
    }

    std::copy_n(loss_.errors(values, examples, chunk.front().flip_labels),
                rows * steps_.back().layer.output.numbers(), steps_.back().errors.begin());
    std::vector<double> squares(rows);
    for (std::size_t place = steps_.size(); place-- > first_trained_;) {
      if (steps_[place].layer.weight.exists()) measure(steps_[place], squares);
      if (place > first_trained_) backward(steps_[place], rows, steps_[place - 1].errors.data());
    }
    std::vector<T> factors;
    for (const double square : squares)
      factors.push_back(static_cast<T>(1 / std::max(std::sqrt(square) / limit, 1.0)));
    for (Step& step : steps_) {
      if (step.layer.weight.exists()) add_scaled(step, factors, sum);
    }
  }

  for (const Step& step : steps_) {
    if (step.gradient.empty()) continue;
    const ChainLayer& layer = step.layer;
    const std::int64_t count = layer.output.channels * step.patch();
    const T* in_torch_order = with_room(scratch_, count);
    transpose_each(step.gradient.data(), layer.output.channels, step.patch() / layer.input.channels,
                   layer.input.channels, scratch_.data());
    kernels_->mix(1, sum + layer.weight.offset, 1, in_torch_order, count,
                  sum + layer.weight.offset);
    if (layer.bias.exists()) {
      kernels_->mix(1, sum + layer.bias.offset, 1, &step.gradient[count], layer.output.channels,
                    sum + layer.bias.offset);
    }
  }
}

template class ClippingNetwork<float>;
template class ClippingNetwork<double>;

}  // namespace starling
