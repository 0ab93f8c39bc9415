// Public API.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace starling {

/// The shape of one example, or of what a layer gives for it.
struct Shape {
  int channels = 1;
  int height = 1;
  int width = 1;

  std::int64_t positions() const { return std::int64_t{height} * width; }
  std::int64_t numbers() const { return channels * positions(); }
  bool operator==(const Shape&) const = default;
};

/// An axis that every sub-model keeps whole.
inline constexpr int kWholeAxis = -1;

/// One tensor within a model's flat vector of numbers. For sub-models it is rows × columns ×
/// inner, where the rows and columns may each follow the units of a hidden layer.
struct Block {
  std::string name;  ///< As in the same torch.nn model.
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;
  int rows = 1;
  int columns = 1;
  std::int64_t inner = 1;
  int row_layer = kWholeAxis;
  int column_layer = kWholeAxis;
  bool is_bias = false;
  std::int64_t fan_in = 0;
  std::int64_t fan_out = 0;
  std::optional<double> constant;  ///< Its initial value, if that is not drawn.

  std::int64_t count() const { return inner * rows * columns; }
};

/// The footprint of a convolution or a pooling.
struct Window {
  int height = 0;
  int width = 0;
  int stride = 1;
  int padding = 0;
};

struct Layer {
  enum class Kind : std::uint8_t {
    kDense,
    kConvolution,
    kRelu,
    kTanh,
    kMaxPool,
    kAveragePool,  ///< Over all positions.
    kFlatten,
    kDropout,
    kBatchNorm,
    kGroupNorm,
    kLstm,  ///< Along the height. Its blocks are input weight, hidden weight, and their biases.
    kLastStep,
    kFork,           ///< Sets a copy aside.
    kSwitch,         ///< Swaps with that copy.
    kJoin,           ///< Adds it.
    kEmbedding,      ///< Each number of the input is a token, and becomes a step along the height.
    kDenseEachStep,  ///< One dense layer, used at every step along the height.
  };

  Kind kind{};
  int block = 0;  ///< Its weight; its bias is the next block.
  bool has_bias = true;
  Window window;
  int statistics = 0;  ///< A batch norm's mean; its variance is the next block.
  int groups = 0;
  double rate = 0;  ///< Of dropout.
  Shape input, output;
};

struct ModuleState;
struct ModelGraph;
struct Chain;

/// A model at one size. Its vector holds the parameters, then any running statistics.
struct Layout {
  Shape input;
  std::vector<Layer> layers;  ///< Empty for a module, or if a part is frozen.
  std::vector<Block> blocks;
  std::vector<int> hidden_units;  ///< Units or channels of each hidden layer.
  std::int64_t count = 0;
  std::int64_t trainable = 0;

  /// Two for each multiply-add in the matrix products and convolutions, for one example.
  std::int64_t forward_flops = 0;
  std::int64_t gradient_flops = 0;  ///< The forward pass included.
  std::int64_t activations = 0;     ///< Numbers that all layers give for one example.

  std::vector<std::string> counters;  ///< Integer tensors that PyTorch expects, but never reads.
  std::shared_ptr<const ModuleState> module_state;  ///< Set for a module, or if a part is frozen.

  std::shared_ptr<const ModelGraph> graph;  ///< What it computes.
  std::shared_ptr<const Chain> chain;  ///< The whole graph, if it is one and nothing is frozen.
  std::shared_ptr<const std::vector<double>> start;  ///< Its initial vector, if that is not drawn.
  std::vector<std::string> metric_names;  ///< What a module with its own loss gives besides that.
  std::string digest;  ///< Of a model that its name and its settings do not determine.

  bool has(Layer::Kind kind) const;
  bool has_statistics() const { return trainable < count; }
};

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
