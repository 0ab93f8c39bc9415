#include "models/cpu/convolutions.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

namespace starling {

template <class T>
std::size_t Convolutions<T>::layers_covered(const Layout& layout) {
  using enum Layer::Kind;
  const std::vector<Layer>& layers = layout.layers;
  std::size_t next = 0;
  while (next + 2 < layers.size() && layers[next].kind == kConvolution && layers[next].has_bias &&
         layers[next].window.stride == 1 && layers[next + 1].kind == kRelu) {
    next += 2;
    const Window& window = layers[next].window;
    if (layers[next].kind == kMaxPool && window.stride == window.height && window.padding == 0)
      ++next;
  }
  return next;
}

template <class T>
Convolutions<T>::Images::Images(const Shape& shape, int margin)
    : shape(shape),
      line((shape.width + (2 * margin)) * kGroup),
      // An odd number of groups, so that planes do not all fall on the same cache sets.
      plane((line * (shape.height + (2 * margin))) | kGroup),
      corner(margin * (line + kGroup)),
      values(plane * shape.channels),
      errors(values.size()) {
  for (int channel = 0; channel < shape.channels; ++channel) {
    planes.push_back(channel * plane);
    for (std::int64_t at = 0; at < shape.positions(); ++at)
      pixels.push_back(planes.back() + corner + (at / shape.width * line) +
                       (at % shape.width * kGroup));
  }
}

template <class T>
Convolutions<T>::Convolutions(const Layout& layout, const CpuKernels<T>& kernels)
    : kernels_(&kernels) {
  const std::size_t covered = layers_covered(layout);
  for (const Layer& layer : std::span(layout.layers).first(covered)) {
    if (layer.kind == Layer::Kind::kMaxPool) stages_.back().pool = layer.window.height;
    if (layer.kind != Layer::Kind::kConvolution) continue;
    const Images& input = between_.emplace_back(layer.input, layer.window.padding);
    Stage& stage = stages_.emplace_back(&layout.blocks[layer.block], 1, Images(layer.output, 0));
    for (const std::int64_t plane : input.planes) {
      for (int y = 0; y < layer.window.height; ++y) {
        for (int x = 0; x < layer.window.width; ++x)
          stage.taps.push_back(plane + (y * input.line) + (x * kGroup));
      }
    }
  }
  if (covered > 0) between_.emplace_back(layout.layers[covered - 1].output, 0);
}

template <class T>
Pooling<T> Convolutions<T>::pooling(std::size_t stage, std::int64_t channel) {
  Images& in = stages_[stage].sums;
  Images& out = between_[stage + 1];
  return {out.shape.height,
          out.shape.width,
          stages_[stage].pool,
          &in.values[in.planes[channel]],
          in.line,
          &out.values[out.planes[channel] + out.corner],
          out.line};
}

template <class T>
void Convolutions<T>::forward(const T* weights, const T* input, std::int64_t rows, T* output) {
  const auto spread = [rows](const T* from, const Images& shape, T* to) {
    const std::int64_t numbers = std::ssize(shape.pixels);
    for (std::int64_t i = 0; i < numbers; ++i) {
      for (std::int64_t row = 0; row < kGroup; ++row)
        to[shape.pixels[i] + row] = row < rows ? from[(row * numbers) + i] : 0;
    }
  };
  spread(input, between_.front(), between_.front().values.data());
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    Images& sums = stages_[i].sums;
    const Block& weight = *stages_[i].weight;
    const T* filters = weights + weight.offset;
    kernels_->stencil({weight.rows,
                       weight.fan_in,
                       sums.shape.height,
                       sums.line,
                       filters,
                       weight.fan_in,
                       1,
                       {between_[i].values.data(), stages_[i].taps.data(), between_[i].line},
                       {sums.values.data(), sums.planes.data(), sums.line},
                       filters + weight.count()});
    for (int channel = 0; channel < weight.rows; ++channel) kernels_->pool(pooling(i, channel));
  }
  const Images& last = between_.back();
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const std::int64_t pixel : last.pixels) *output++ = last.values[pixel + row];
  }
}

template <class T>
void Convolutions<T>::backward(const T* weights, const T* error, std::int64_t rows, T alpha, T beta,
                               T* target) {
  Images& last = between_.back();
  for (std::int64_t row = 0; row < kGroup; ++row) {
    for (const std::int64_t pixel : last.pixels)
      last.errors[pixel + row] = row < rows ? *error++ : 0;
  }
  for (std::size_t i = stages_.size(); i-- > 0;) {
    Images& sums = stages_[i].sums;
    Images& input = between_[i];
    const Images& output = between_[i + 1];
    const Block& weight = *stages_[i].weight;
    for (int channel = 0; channel < weight.rows; ++channel) {
      const Pooling<T> job = pooling(i, channel);
      kernels_->unpool(job, &output.errors[output.planes[channel] + output.corner]);
      std::array<T, kGroup> totals{};
      for (std::int64_t y = 0; y < sums.shape.height; ++y) {
        T* line = job.in + (y * sums.line);
        const std::int64_t pooled =
            y < job.lines * job.kernel ? job.columns * job.kernel * kGroup : 0;
        std::fill(line + pooled, line + sums.line, 0);  // A ragged edge is in no window.
        for (std::int64_t x = 0; x < pooled; x += kGroup) {
          for (std::int64_t row = 0; row < kGroup; ++row) totals[row] += line[x + row];
        }
      }
      T& bias = target[weight.offset + weight.count() + channel];
      bias = (alpha * std::reduce(totals.begin(), totals.end())) + (beta != 0 ? beta * bias : 0);
    }
    const Planes<const T> errors{sums.values.data(), sums.planes.data(), sums.line};
    if (i > 0) {  // Before this stage's weights may be overwritten.
      std::ranges::fill(input.errors, 0);
      kernels_->stencil({weight.fan_in,
                         weight.rows,
                         sums.shape.height,
                         sums.line,
                         weights + weight.offset,
                         1,
                         weight.fan_in,
                         errors,
                         {input.errors.data(), stages_[i].taps.data(), input.line},
                         nullptr});
    }
    kernels_->correlation({weight.rows,
                           weight.fan_in,
                           sums.shape.height,
                           sums.line,
                           errors,
                           {input.values.data(), stages_[i].taps.data(), input.line},
                           target + weight.offset,
                           alpha,
                           beta});
  }
}

template class Convolutions<float>;
template class Convolutions<double>;

}  // namespace starling
