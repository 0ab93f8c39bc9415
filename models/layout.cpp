#include "models/layout.h"

#include <stdexcept>
#include <utility>

#include "sim/text/strings.h"

namespace starling {

bool Layout::is_dense() const {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].kind != (i % 2 == 0 ? Layer::Kind::kDense : Layer::Kind::kRelu)) return false;
  }
  return true;
}

LayoutBuilder& LayoutBuilder::dense(int units) {
  add_dense(units, true);
  return *this;
}

LayoutBuilder& LayoutBuilder::convolution(int channels, int kernel, int padding) {
  const int growth = (2 * padding) - kernel + 1;
  const Shape output{channels, shape_.height + growth, shape_.width + growth};
  if (output.height < 1 || output.width < 1) {
    throw std::invalid_argument(text("a {0}x{0} convolution gets an input of only {1}x{2}", kernel,
                                     shape_.height, shape_.width));
  }
  add_weighted({.kind = Layer::Kind::kConvolution, .kernel = kernel, .padding = padding},
               {channels, shape_.channels, kernel, kernel}, output, true);
  return *this;
}

LayoutBuilder& LayoutBuilder::relu() {
  layout_.layers.push_back({.kind = Layer::Kind::kRelu});
  layout_.activations += shape_.numbers();
  return *this;
}

LayoutBuilder& LayoutBuilder::max_pool(int kernel) {
  if (shape_.height < kernel || shape_.width < kernel) {
    throw std::invalid_argument(
        text("{0}x{0} pooling gets an input of only {1}x{2}", kernel, shape_.height, shape_.width));
  }
  layout_.layers.push_back({.kind = Layer::Kind::kMaxPool, .kernel = kernel});
  shape_ = {shape_.channels, shape_.height / kernel, shape_.width / kernel};
  layout_.activations += shape_.numbers();
  return *this;
}

Layout LayoutBuilder::classifier(int classes) {
  add_dense(classes, false);
  return layout_;
}

void LayoutBuilder::add_dense(int units, bool hidden) {
  bool spatial = false;
  for (const Layer& layer : layout_.layers) {
    if (layer.kind != Layer::Kind::kRelu) spatial = layer.kernel > 0;
  }
  if (spatial) layout_.layers.push_back({.kind = Layer::Kind::kFlatten});
  add_weighted({.kind = Layer::Kind::kDense}, {units, shape_.numbers()}, {units, 1, 1}, hidden);
}

void LayoutBuilder::add_weighted(Layer layer, std::vector<std::int64_t> shape, Shape output,
                                 bool hidden) {
  const bool convolves = layer.kind == Layer::Kind::kConvolution;
  // After flattening, each channel feeds a run of columns: one for each of its positions.
  const std::int64_t inner =
      convolves ? std::int64_t{layer.kernel} * layer.kernel : shape_.positions();
  const int own_layer = hidden ? static_cast<int>(layout_.hidden_units.size()) : kWholeAxis;
  if (hidden) layout_.hidden_units.push_back(output.channels);

  const std::string prefix = std::to_string(layout_.layers.size());
  const Block weight{.name = prefix + ".weight",
                     .shape = std::move(shape),
                     .offset = layout_.count,
                     .rows = output.channels,
                     .columns = shape_.channels,
                     .inner = inner,
                     .row_layer = own_layer,
                     .column_layer = feeding_layer_,
                     .fan_in = shape_.channels * inner,
                     .fan_out = output.channels * (convolves ? inner : 1)};
  const Block bias{.name = prefix + ".bias",
                   .shape = {output.channels},
                   .offset = weight.offset + weight.count(),
                   .rows = output.channels,
                   .row_layer = own_layer,
                   .is_bias = true,
                   .fan_in = weight.fan_in};

  const std::int64_t flops = 2 * weight.count() * output.positions();
  layout_.forward_flops += flops;
  layout_.gradient_flops += flops * (layout_.blocks.empty() ? 2 : 3);  // Inputs need no gradient.
  layer.block = static_cast<int>(layout_.blocks.size());
  layout_.layers.push_back(layer);
  layout_.blocks.insert(layout_.blocks.end(), {weight, bias});
  layout_.count = bias.offset + bias.count();
  layout_.activations += output.numbers();
  shape_ = output;
  feeding_layer_ = own_layer;
}

}  // namespace starling
