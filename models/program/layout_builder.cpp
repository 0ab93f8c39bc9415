#include "models/program/layout_builder.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include "models/program/layer_graph.h"
#include "sim/io/strings.h"

namespace starling {

LayoutBuilder& LayoutBuilder::named(std::string name) {
  name_ = std::move(name);
  return *this;
}

LayoutBuilder& LayoutBuilder::dense(int units) { return add_dense(units, true); }

LayoutBuilder& LayoutBuilder::convolution(int channels, Window window, bool has_bias) {
  spatial_ = true;
  return add_weighted({.kind = Layer::Kind::kConvolution, .has_bias = has_bias, .window = window},
                      {channels, shape_.channels, window.height, window.width},
                      slide(channels, window, "convolution"), true);
}

LayoutBuilder& LayoutBuilder::max_pool(Window window) {
  spatial_ = true;
  return add({.kind = Layer::Kind::kMaxPool, .window = window},
             slide(shape_.channels, window, "pooling"));
}

LayoutBuilder& LayoutBuilder::flatten() {
  spatial_ = false;
  return add({.kind = Layer::Kind::kFlatten}, shape_);
}

LayoutBuilder& LayoutBuilder::batch_norm() {
  const auto first = static_cast<int>(statistics_.size());
  statistics_.insert(statistics_.end(),
                     {per_channel("running_mean", 0), per_channel("running_var", 1)});
  layout_.counters.push_back(prefix() + ".num_batches_tracked");
  return add_norm({.kind = Layer::Kind::kBatchNorm, .statistics = first});
}

LayoutBuilder& LayoutBuilder::group_norm(int groups) {
  if (shape_.channels % groups != 0)
    throw std::invalid_argument(
        text("{} channels cannot make {} equal groups", shape_.channels, groups));
  return add_norm({.kind = Layer::Kind::kGroupNorm, .groups = groups});
}

LayoutBuilder& LayoutBuilder::lstm(int units, int level) {
  const Layer layer{.kind = Layer::Kind::kLstm, .block = static_cast<int>(layout_.blocks.size())};
  const std::int64_t gates = std::int64_t{4} * units;
  const std::int64_t inputs = std::int64_t{shape_.channels} * shape_.width;
  for (const auto& [name, columns] :
       {std::pair{"weight_ih", inputs}, {"weight_hh", units}, {"bias_ih", 0}, {"bias_hh", 0}}) {
    add_block({.name = text("{}.{}_l{}", prefix(), name, level),
               .shape = columns == 0 ? std::vector{gates} : std::vector{gates, columns},
               .inner = gates * std::max<std::int64_t>(columns, 1),
               .is_bias = columns == 0,
               .fan_in = units,
               .fan_out = gates});
  }
  const std::int64_t flops = 2 * gates * (inputs + units) * shape_.height;
  layout_.forward_flops += flops;
  layout_.gradient_flops += 3 * flops;
  layout_.activations += 2 * gates * shape_.height;
  feeding_layer_ = kWholeAxis;
  spatial_ = false;
  return add(layer, {units, shape_.height, 1});
}

LayoutBuilder& LayoutBuilder::fork() {
  set_aside_ = shape_;
  return add({.kind = Layer::Kind::kFork}, shape_);
}

LayoutBuilder& LayoutBuilder::switch_path() {
  return add({.kind = Layer::Kind::kSwitch}, std::exchange(set_aside_, shape_));
}

Layout LayoutBuilder::classifier(int classes) { return add_dense(classes, false).finish(); }

LayoutBuilder& LayoutBuilder::embedding(int vocabulary, int width) {
  const Layer layer{.kind = Layer::Kind::kEmbedding,
                    .block = static_cast<int>(layout_.blocks.size())};
  add_block({.name = prefix() + ".weight",
             .shape = {vocabulary, width},
             .inner = std::int64_t{vocabulary} * width});
  return add(layer, {width, static_cast<int>(shape_.numbers()), 1});
}

Layout LayoutBuilder::next_token(int vocabulary) {
  const Shape steps = shape_;
  shape_.height = 1;
  add_weighted({.kind = Layer::Kind::kDenseEachStep}, {vocabulary, steps.channels},
               {vocabulary, steps.height, 1}, false);
  layout_.layers.back().input = steps;
  return finish();
}

Layout LayoutBuilder::finish() {
  layout_.trainable = layout_.count;
  for (Layer& layer : layout_.layers) layer.statistics += static_cast<int>(layout_.blocks.size());
  for (const Block& block : statistics_) add_block(block);
  layout_.graph = std::make_shared<const ModelGraph>(graph_of_layers(layout_));
  return layout_;
}

LayoutBuilder& LayoutBuilder::add(Layer layer, Shape output) {
  layer.input = std::exchange(shape_, output);
  layer.output = output;
  layout_.layers.push_back(layer);
  layout_.activations += output.numbers();
  name_.clear();
  return *this;
}

void LayoutBuilder::add_block(Block block) {
  if (static_cast<double>(block.inner) * block.rows * block.columns >
      static_cast<double>(kMostNumbers - layout_.count)) {
    throw std::invalid_argument("the model is past the limit of a billion parameters");
  }
  block.offset = layout_.count;
  layout_.count += block.count();
  layout_.blocks.push_back(std::move(block));
}

Block LayoutBuilder::per_channel(const std::string& name, double constant) const {
  return {.name = prefix() + "." + name,
          .shape = {shape_.channels},
          .rows = shape_.channels,
          .row_layer = feeding_layer_,
          .constant = constant};
}

Shape LayoutBuilder::slide(int channels, const Window& window, const char* what) const {
  const int spare_height = shape_.height + (2 * window.padding) - window.height;
  const int spare_width = shape_.width + (2 * window.padding) - window.width;
  if (spare_height < 0 || spare_width < 0) {
    throw std::invalid_argument(text("a {}x{} {} gets an input of only {}x{}", window.height,
                                     window.width, what, shape_.height, shape_.width));
  }
  return {channels, (spare_height / window.stride) + 1, (spare_width / window.stride) + 1};
}

LayoutBuilder& LayoutBuilder::add_norm(Layer layer) {
  layer.block = static_cast<int>(layout_.blocks.size());
  add_block(per_channel("weight", 1));
  add_block(per_channel("bias", 0));
  return add(layer, shape_);
}

LayoutBuilder& LayoutBuilder::add_dense(int units, bool hidden) {
  const std::string name = name_;
  if (spatial_) flatten();
  return named(name).add_weighted({.kind = Layer::Kind::kDense}, {units, shape_.numbers()},
                                  {units, 1, 1}, hidden);
}

LayoutBuilder& LayoutBuilder::add_weighted(Layer layer, std::vector<std::int64_t> shape,
                                           Shape output, bool hidden) {
  const bool convolves = layer.kind == Layer::Kind::kConvolution;
  // After flattening, each channel feeds a run of columns: one for each of its positions.
  const std::int64_t inner =
      convolves ? std::int64_t{layer.window.height} * layer.window.width : shape_.positions();
  const int own_layer = hidden ? static_cast<int>(layout_.hidden_units.size()) : kWholeAxis;
  if (hidden) layout_.hidden_units.push_back(output.channels);
  const Block weight{.name = prefix() + ".weight",
                     .shape = std::move(shape),
                     .rows = output.channels,
                     .columns = shape_.channels,
                     .inner = inner,
                     .row_layer = own_layer,
                     .column_layer = feeding_layer_,
                     .fan_in = shape_.channels * inner,
                     .fan_out = output.channels * (convolves ? inner : 1)};

  layer.block = static_cast<int>(layout_.blocks.size());
  add_block(weight);
  if (layer.has_bias) {
    add_block({.name = prefix() + ".bias",
               .shape = {output.channels},
               .rows = output.channels,
               .row_layer = own_layer,
               .is_bias = true,
               .fan_in = weight.fan_in});
  }
  const std::int64_t flops = 2 * weight.count() * output.positions();
  layout_.forward_flops += flops;
  layout_.gradient_flops += flops * (layer.block == 0 ? 2 : 3);  // Inputs need no gradient.
  feeding_layer_ = own_layer;
  return add(layer, output);
}

}  // namespace starling
