#include "models/backend/cpu/image_layers.h"

#include <algorithm>

namespace starling {
namespace {

bool trains(const ChainLayer* layer) {
  return layer != nullptr && (layer->weight.is_trained() || layer->bias.is_trained());
}

/// The two may have different margins.
template <class T>
void copy_images(const ImageGroup& from, const T* source, const ImageGroup& to, T* target) {
  for (std::size_t channel = 0; channel < from.planes.size(); ++channel) {
    for (std::int64_t y = 0; y < from.shape.height; ++y) {
      std::copy_n(source + from.planes[channel] + from.corner + (y * from.line),
                  from.shape.width * from.group,
                  target + to.planes[channel] + to.corner + (y * to.line));
    }
  }
}

template <class T>
void multiply(AlignedVector<T>& numbers, const AlignedVector<T>& factors) {
  std::ranges::transform(numbers, factors, numbers.begin(), std::multiplies());
}

}  // namespace

template <class T>
bool ImageLayers<T>::try_add(Stage& stage, const ChainLayer& layer) {
  using enum Layer::Kind;
  if (stage.dropout != nullptr) return false;
  if (layer.kind == kDropout) {
    stage.dropout = &layer;
  } else if (layer.kind == kRelu) {
    // ReLU gives the same before the largest of a window is taken as after.
    if (stage.pool != nullptr && stage.pool->kind == kAveragePool) return false;
    stage.rectifies = true;
  } else if (layer.kind == kMaxPool || layer.kind == kAveragePool) {
    if (stage.pool != nullptr) return false;
    stage.pool = &layer;
  } else {
    const ChainLayer*& place = layer.kind == kConvolution ? stage.convolution : stage.norm;
    if (place != nullptr || stage.norm != nullptr || stage.rectifies || stage.pool != nullptr)
      return false;
    place = &layer;
  }
  stage.output = layer.output;
  return true;
}

template <class T>
ImageLayers<T>::ImageLayers(std::span<const ChainLayer> layers, const CpuKernels<T>& kernels)
    : kernels_(&kernels) {
  for (const ChainLayer& layer : layers) {
    if (stages_.empty() || !try_add(stages_.back(), layer))
      try_add(stages_.emplace_back(Stage{.input = layer.input}), layer);
    with_room(zeros_, layer.output.channels);
    if (layer.kind == Layer::Kind::kConvolution && Winograd<T>::suits(layer))
      stages_.back().winograd.emplace(layer, kernels);
  }
  while (first_trained_ < stages_.size() && !trains(stages_[first_trained_].convolution) &&
         !trains(stages_[first_trained_].norm))
    ++first_trained_;
  between_.resize(stages_.size() + 1);
}

template <class T>
void ImageLayers<T>::lay_out(std::int64_t group) {
  const auto prepare = [&](Images& images, const Shape& shape, int margin) {
    images.where = {shape, margin, group, kernels_->lanes};
    images.values.assign(images.where.numbers, 0);
    images.errors.clear();
  };
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    Stage& stage = stages_[i];
    const ChainLayer* convolution = stage.convolution;
    prepare(between_[i], stage.input, convolution != nullptr ? convolution->window.padding : 0);
    stage.sums_at = {convolution != nullptr ? convolution->output : stage.input, 0, group,
                     kernels_->lanes};
    stage.sums.assign(stage.sums_at.numbers, 0);
    stage.norms.resize(stage.output.channels);
    stage.dropout_factors.clear();
    if (convolution != nullptr) stage.taps = between_[i].where.taps(convolution->window);
  }
  prepare(between_.back(), stages_.back().output, 0);
}

template <class T>
Pooling<T> ImageLayers<T>::pooling(std::size_t stage, std::int64_t channel) {
  Stage& own = stages_[stage];
  const ImageGroup& out = between_[stage + 1].where;
  const Window window = own.pool != nullptr ? own.pool->window : Window{1, 1};
  // Without pooling, a line is as good as one long pixel.
  const bool pools = window.height * window.width > 1;
  return {out.shape.height,
          pools ? out.shape.width : 1,
          pools ? out.group : out.shape.width * out.group,
          window.height,
          window.width,
          own.rectifies,
          pools && own.pool->kind == Layer::Kind::kAveragePool,
          own.norms[channel].scale,
          own.norms[channel].shift,
          &own.sums[own.sums_at.planes[channel]],
          own.sums_at.line,
          &between_[stage + 1].values[out.planes[channel] + out.corner],
          out.line};
}

template <class T>
void ImageLayers<T>::convolve(const ChainPass<T>& pass, Stage& stage, const Images& input) {
  const ImageGroup& sums = stage.sums_at;
  if (stage.convolution == nullptr) {
    copy_images(input.where, input.values.data(), sums, stage.sums.data());
    return;
  }
  const T* bias = pass.numbers(stage.convolution->bias);
  if (stage.winograd) {
    stage.winograd->forward(pass.numbers(stage.convolution->weight), bias, input.where,
                            input.values.data(), sums, stage.sums.data());
    return;
  }
  kernels_->stencil({sums.shape.channels,
                     std::ssize(stage.taps),
                     sums.shape.height,
                     sums.line,
                     pass.numbers(stage.convolution->weight),
                     std::ssize(stage.taps),
                     1,
                     {input.values.data(), stage.taps.data(), input.where.line},
                     {stage.sums.data(), sums.planes.data(), sums.line},
                     bias != nullptr ? bias : zeros_.data()});
}

template <class T>
void ImageLayers<T>::drop(const ChainPass<T>& pass, Stage& stage, Images& output) {
  pass.draw_dropout(*kernels_, *stage.dropout,
                    with_room(dropout_rows_, pass.rows * stage.output.numbers()));
  output.where.spread(dropout_rows_.data(), pass.rows,
                      with_room(stage.dropout_factors, output.where.numbers));
  multiply(output.values, stage.dropout_factors);
}

template <class T>
const T* ImageLayers<T>::forward(const ChainPass<T>& pass, const T* input) {
  const std::int64_t group = std::max(pass.group, pass.rows);
  if (between_.front().where.group != group) lay_out(group);
  between_.front().where.spread(input, pass.rows, between_.front().values.data());
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    Stage& stage = stages_[i];
    const ImageGroup& sums = stage.sums_at;
    convolve(pass, stage, between_[i]);
    for (int channel = 0; channel < sums.shape.channels; ++channel) {
      if (stage.norm != nullptr) {
        stage.norms[channel] = ChannelNorm<T>(*stage.norm, pass, channel, [&] {
          return kernels_->moments(&stage.sums[sums.planes[channel]], sums.shape.height,
                                   sums.shape.width * group, sums.line);
        });
      }
      kernels_->pool(pooling(i, channel));
    }
    if (stage.dropout != nullptr && pass.is_training) drop(pass, stage, between_[i + 1]);
  }
  const Images& last = between_.back();
  last.where.gather(last.values.data(), pass.rows,
                    with_room(rows_, pass.rows * last.where.shape.numbers()));
  return rows_.data();
}

template <class T>
void ImageLayers<T>::unpool(std::size_t place, GradientSink<T>& sink) {
  Stage& stage = stages_[place];
  const Images& output = between_[place + 1];
  const ImageGroup& sums = stage.sums_at;
  const std::size_t channels = sums.planes.size();
  std::vector<T> of_gain(channels);
  std::vector<T> of_shift(channels);
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const Pooling<T> job = pooling(place, static_cast<std::int64_t>(channel));
    const ChannelNorm<T>& norm = stage.norms[channel];
    const T* error = &output.errors[output.where.planes[channel] + output.where.corner];
    const ErrorSums<T> totals =
        stage.norm != nullptr ? kernels_->sum_errors(job, error, norm.mean) : ErrorSums<T>();
    const T slope = norm.slope(totals);
    const T intercept = norm.intercept(totals);
    of_gain[channel] = norm.weight_gradient(totals);
    of_shift[channel] = kernels_->unpool(job, error, slope, intercept);
    const std::int64_t width = sums.shape.width * sums.group;
    for (std::int64_t y = 0; y < sums.shape.height; ++y) {
      // A ragged edge is in no window, and the padding after it must add nothing to a gradient.
      T* line = job.in + (y * sums.line);
      const std::int64_t pooled =
          y < job.lines * job.window_height ? job.columns * job.window_width * job.group : 0;
      for (std::int64_t at = pooled; at < width; ++at) line[at] = (slope * line[at]) + intercept;
      std::fill(line + width, line + sums.line, 0);
    }
  }
  if (stage.norm != nullptr) {
    sink.write_sums(stage.norm->weight, of_gain);
    sink.write_sums(stage.norm->bias, of_shift);
  }
  if (stage.convolution == nullptr) return;
  for (std::size_t channel = 0; channel < channels; ++channel)
    of_shift[channel] = stage.norms[channel].summed_error(of_shift[channel]);
  sink.write_sums(stage.convolution->bias, of_shift);
}

template <class T>
void ImageLayers<T>::find_input_error(const ChainPass<T>& pass, Stage& stage, Images& input) const {
  const ImageGroup& sums = stage.sums_at;
  if (stage.winograd) {
    stage.winograd->backward(sums, stage.sums.data(), input.where,
                             with_room(input.errors, input.where.numbers));
    return;
  }
  input.errors.assign(input.where.numbers, 0);
  if (stage.convolution == nullptr) {
    copy_images(sums, stage.sums.data(), input.where, input.errors.data());
    return;
  }
  kernels_->stencil({std::ssize(stage.taps),
                     sums.shape.channels,
                     sums.shape.height,
                     sums.line,
                     pass.numbers(stage.convolution->weight),
                     1,
                     std::ssize(stage.taps),
                     {stage.sums.data(), sums.planes.data(), sums.line},
                     {input.errors.data(), stage.taps.data(), input.where.line},
                     nullptr});
}

template <class T>
void ImageLayers<T>::backward(const ChainPass<T>& pass, const T* error, GradientSink<T>& sink,
                              T* input_error) {
  Images& last = between_.back();
  last.where.spread(error, pass.rows, with_room(last.errors, last.where.numbers));
  const std::size_t first = input_error != nullptr ? 0 : first_trained_;
  for (std::size_t i = stages_.size(); i-- > first;) {
    Stage& stage = stages_[i];
    Images& input = between_[i];
    if (stage.dropout != nullptr) multiply(between_[i + 1].errors, stage.dropout_factors);
    unpool(i, sink);
    // This comes first, since the sink may overwrite the weights.
    if (i > first || input_error != nullptr) find_input_error(pass, stage, input);
    if (stage.convolution == nullptr) continue;
    const ImageGroup& sums = stage.sums_at;
    sink.write(stage.convolution->weight, sums.shape.channels * std::ssize(stage.taps),
               [&](T* place, T alpha, T beta) {
                 if (stage.winograd) {
                   stage.winograd->add_gradient(input.where, input.values.data(), sums,
                                                stage.sums.data(), alpha, beta, place);
                   return;
                 }
                 kernels_->correlation({sums.shape.channels,
                                        std::ssize(stage.taps),
                                        sums.shape.height,
                                        sums.line,
                                        {stage.sums.data(), sums.planes.data(), sums.line},
                                        {input.values.data(), stage.taps.data(), input.where.line},
                                        place,
                                        alpha,
                                        beta});
               });
  }
  if (input_error != nullptr)
    between_.front().where.gather(between_.front().errors.data(), pass.rows, input_error);
}

template class ImageLayers<float>;
template class ImageLayers<double>;

}  // namespace starling
