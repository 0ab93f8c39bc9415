// Public API.
#pragma once

#include "models/spec/layout.h"

namespace starling {

/// Stacks layers. A shape that does not work out is a std::invalid_argument.
class LayoutBuilder {
 public:
  static constexpr std::int64_t kMostNumbers = 1'000'000'000;

  explicit LayoutBuilder(Shape input) : layout_{.input = input}, shape_(input) {}

  const Shape& shape() const { return shape_; }
  /// Names the next layer's tensors. Otherwise they are numbered, as in torch.nn.Sequential.
  LayoutBuilder& named(std::string name);

  LayoutBuilder& dense(int units);
  LayoutBuilder& convolution(int channels, int kernel, int padding) {
    return convolution(channels, {kernel, kernel, 1, padding});
  }
  LayoutBuilder& convolution(int channels, Window window, bool has_bias = true);
  LayoutBuilder& relu() { return add({.kind = Layer::Kind::kRelu}, shape_); }
  LayoutBuilder& tanh() { return add({.kind = Layer::Kind::kTanh}, shape_); }
  LayoutBuilder& dropout(double rate) {
    return add({.kind = Layer::Kind::kDropout, .rate = rate}, shape_);
  }
  LayoutBuilder& max_pool(int kernel) { return max_pool({kernel, kernel, kernel}); }
  LayoutBuilder& max_pool(Window window);
  LayoutBuilder& average_pool() {
    return add({.kind = Layer::Kind::kAveragePool}, {shape_.channels});
  }
  LayoutBuilder& flatten();
  LayoutBuilder& batch_norm();
  LayoutBuilder& group_norm(int groups);
  /// The `level`th layer of one torch.nn.LSTM.
  LayoutBuilder& lstm(int units, int level);
  LayoutBuilder& last_step() { return add({.kind = Layer::Kind::kLastStep}, {shape_.channels}); }

  // A residual block is fork, its layers, switch_path, its shortcut's layers, join.
  LayoutBuilder& fork();
  LayoutBuilder& switch_path();
  LayoutBuilder& join() { return add({.kind = Layer::Kind::kJoin}, shape_); }

  /// Ends the model with a dense layer of one logit a class.
  Layout classifier(int classes);
  /// Starts a model of tokens, which run from 0 to one less than `vocabulary`.
  LayoutBuilder& embedding(int vocabulary, int width);
  /// Ends such a model with a dense layer that gives a logit for each token, at every step.
  Layout next_token(int vocabulary);

 private:
  LayoutBuilder& add(Layer layer, Shape output);
  LayoutBuilder& add_weighted(Layer layer, std::vector<std::int64_t> shape, Shape output,
                              bool hidden);
  LayoutBuilder& add_dense(int units, bool hidden);
  LayoutBuilder& add_norm(Layer layer);
  void add_block(Block block);
  Layout finish();
  Block per_channel(const std::string& name, double constant) const;
  Shape slide(int channels, const Window& window, const char* what) const;
  std::string prefix() const {
    return name_.empty() ? std::to_string(layout_.layers.size()) : name_;
  }

  Layout layout_;
  Shape shape_;
  Shape set_aside_;
  std::string name_;
  bool spatial_ = false;
  int feeding_layer_ = kWholeAxis;
  std::vector<Block> statistics_;
};

}  // namespace starling
