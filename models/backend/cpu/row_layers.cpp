#include "models/backend/cpu/row_layers.h"

#include <algorithm>

namespace starling {

template <class T>
RowLayers<T>::RowLayers(std::span<const ChainLayer> layers, const CpuKernels<T>& kernels)
    : kernels_(&kernels) {
  for (const ChainLayer& layer : layers) {
    steps_.push_back({&layer, layer.input.numbers(), layer.output.numbers()});
    if (layer.kind == Layer::Kind::kDense) with_room(zeros_, layer.output.numbers());
  }
  while (first_trained_ < layers.size() && !layers[first_trained_].weight.is_trained() &&
         !layers[first_trained_].bias.is_trained())
    ++first_trained_;
}

template <class T>
void RowLayers<T>::pack_for(const ChainPass<T>& pass, std::int64_t examples) {
  constexpr std::int64_t kFewestExamples = 100;
  for (Step& step : steps_) {
    step.is_packed = examples >= kFewestExamples && step.layer->kind == Layer::Kind::kDense &&
                     step.outputs >= kernels_->strip;
    if (!step.is_packed) continue;
    kernels_->pack(
        {.columns = step.outputs, .depth = step.inputs, .weight = pass.numbers(step.layer->weight)},
        with_room(step.factors, (step.outputs + kernels_->strip) * step.inputs));
  }
}

template <class T>
void RowLayers<T>::dense(const ChainPass<T>& pass, const Step& step, T* output) const {
  const T* weight = step.is_packed ? step.factors.data() : pass.numbers(step.layer->weight);
  const T* bias = step.layer->bias.exists() ? pass.numbers(step.layer->bias) : zeros_.data();
  if (step.input == nullptr) {
    kernels_->pixel_forward(
        {pass.rows, step.outputs, step.inputs, pass.pixels, weight, pass.lookahead}, bias, output);
    return;
  }
  (step.is_packed ? kernels_->packed_affine : kernels_->affine)(
      {pass.rows, step.outputs, step.inputs, step.input, weight, bias, output, pass.lookahead});
}

template <class T>
void RowLayers<T>::normalize(const ChainPass<T>& pass, Step& step, T* output) {
  const std::int64_t units = step.inputs;
  const auto rows = static_cast<T>(pass.rows);
  std::vector<T> means(units);
  std::vector<T> variances(units);
  if (ChannelNorm<T>::learns(*step.layer, pass)) {
    for (const T* row = step.input; row < step.input + (pass.rows * units); row += units) {
      for (std::int64_t i = 0; i < units; ++i) means[i] += row[i];
    }
    for (T& mean : means) mean /= rows;
    for (const T* row = step.input; row < step.input + (pass.rows * units); row += units) {
      for (std::int64_t i = 0; i < units; ++i)
        variances[i] += (row[i] - means[i]) * (row[i] - means[i]);
    }
  }
  step.norms.clear();
  for (std::int64_t i = 0; i < units; ++i)
    step.norms.emplace_back(*step.layer, pass, i,
                            [&] { return Moments<T>{means[i], variances[i] / rows}; });
  const T* input = step.input;
  for (std::int64_t row = 0; row < pass.rows; ++row) {
    for (const ChannelNorm<T>& norm : step.norms) *output++ = (norm.scale * *input++) + norm.shift;
  }
}

template <class T>
const T* RowLayers<T>::forward(const ChainPass<T>& pass, const T* input) {
  using enum Layer::Kind;
  for (Step& step : steps_) {
    const Layer::Kind kind = step.layer->kind;
    if (kind == kDropout && !pass.is_training) continue;
    const std::int64_t count = pass.rows * step.outputs;
    T* output = with_room(step.output, count);
    step.input = input;
    if (kind == kDense) {
      dense(pass, step, output);
    } else if (kind == kRelu) {
      for (std::int64_t i = 0; i < count; ++i) output[i] = std::max<T>(input[i], 0);
    } else if (kind == kTanh) {
      kernels_->tanh(input, count, output);
    } else if (kind == kDropout) {
      pass.draw_dropout(*kernels_, *step.layer, with_room(step.factors, count));
      std::transform(input, input + count, step.factors.begin(), output, std::multiplies());
    } else {
      normalize(pass, step, output);
    }
    input = output;
  }
  return input;
}

template <class T>
void RowLayers<T>::dense_backward(const ChainPass<T>& pass, const Step& step, const T* error,
                                  GradientSink<T>& sink, T* earlier) const {
  const ChainLayer& layer = *step.layer;
  const T* weight = pass.numbers(layer.weight);
  const std::int64_t in = step.inputs;
  const std::int64_t out = step.outputs;
  // A matrix that is larger than the cache goes in bands, so that each is fetched once for both of
  // its products. The error of the input comes first, since the sink may overwrite the weights.
  constexpr std::int64_t kLargestInCache = 400'000;
  const bool is_banded = earlier != nullptr && in * out > kLargestInCache && pass.rows <= 32;
  const std::int64_t band = is_banded ? 2 * kernels_->band : out;
  for (std::int64_t first = 0; first < out; first += band) {
    const std::int64_t units = std::min(band, out - first);
    if (earlier != nullptr)
      kernels_->product({pass.rows, in, units, error + first, out, 1, weight + (first * in),
                         earlier, 1, T(first > 0)});
    if (step.input == nullptr) {
      sink.write(layer.weight, out * in, [&](T* place, T alpha, T beta) {
        kernels_->pixel_backward(
            {pass.rows, out, in, pass.pixels, sink.before(place), pass.lookahead}, error, alpha,
            beta, place);
      });
    } else if (layer.weight.is_trained()) {
      sink.write_product(
          {layer.weight.value, layer.weight.offset + (first * in)},
          {units, in, pass.rows, error + first, 1, out, step.input, nullptr, 0, 0, pass.lookahead});
    }
  }
  const T one = 1;
  sink.write_product(layer.bias, {1, out, pass.rows, &one, 0, 0, error});
}

template <class T>
void RowLayers<T>::norm_backward(const ChainPass<T>& pass, const Step& step, const T* error,
                                 GradientSink<T>& sink, T* earlier) {
  const std::int64_t units = step.inputs;
  std::vector<T> of_shift(units);
  std::vector<T> of_gain(units);
  for (std::int64_t first = 0; first < pass.rows * units; first += units) {
    for (std::int64_t i = 0; i < units; ++i) {
      of_shift[i] += error[first + i];
      of_gain[i] += error[first + i] * (step.input[first + i] - step.norms[i].mean);
    }
  }
  std::vector<T> slopes(units);
  std::vector<T> intercepts(units);
  for (std::int64_t i = 0; i < units; ++i) {
    const ErrorSums<T> sums{of_shift[i], of_gain[i]};
    slopes[i] = step.norms[i].slope(sums);
    intercepts[i] = step.norms[i].intercept(sums);
    of_gain[i] = step.norms[i].weight_gradient(sums);
  }
  for (std::int64_t first = 0; earlier != nullptr && first < pass.rows * units; first += units) {
    for (std::int64_t i = 0; i < units; ++i) {
      earlier[first + i] = (step.norms[i].scale * error[first + i]) +
                           (slopes[i] * step.input[first + i]) + intercepts[i];
    }
  }
  sink.write_sums(step.layer->weight, of_gain);
  sink.write_sums(step.layer->bias, of_shift);
}

template <class T>
const T* RowLayers<T>::backward(const ChainPass<T>& pass, const T* error, GradientSink<T>& sink,
                                bool is_needed) {
  using enum Layer::Kind;
  const std::size_t first = is_needed ? 0 : first_trained_;
  for (std::size_t place = steps_.size(); place-- > first;) {
    const Step& step = steps_[place];
    const Layer::Kind kind = step.layer->kind;
    const std::int64_t count = pass.rows * step.inputs;
    const T* output = step.output.data();
    T* earlier = place > first || is_needed ? with_room(errors_.at(place % 2), count) : nullptr;
    if (kind == kDense) {
      dense_backward(pass, step, error, sink, earlier);
    } else if (kind == kBatchNorm) {
      norm_backward(pass, step, error, sink, earlier);
    } else if (kind == kRelu) {
      std::transform(error, error + count, output, earlier, [](T e, T y) { return y > 0 ? e : 0; });
    } else if (kind == kTanh) {
      std::transform(error, error + count, output, earlier,
                     [](T e, T y) { return e * (1 - (y * y)); });
    } else {
      std::transform(error, error + count, step.factors.begin(), earlier, std::multiplies());
    }
    error = earlier;
  }
  return error;
}

template class RowLayers<float>;
template class RowLayers<double>;

}  // namespace starling
