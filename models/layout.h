#pragma once

#include <cstdint>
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
};

/// An axis that every sub-model keeps whole.
inline constexpr int kWholeAxis = -1;

/// One tensor within a model's flat vector of parameters. For sub-models it is rows × columns ×
/// inner, where the rows and columns may each follow the units of a hidden layer.
struct Block {
  std::string name;  ///< As in the torch.nn.Sequential of the same layers.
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

  std::int64_t count() const { return inner * rows * columns; }
};

struct Layer {
  enum class Kind : std::uint8_t { kDense, kConvolution, kRelu, kMaxPool, kFlatten };

  Kind kind{};
  int block = 0;  ///< Its weight; its bias is the next block.
  int kernel = 0;
  int padding = 0;
};

/// A model at one size.
struct Layout {
  Shape input;
  std::vector<Layer> layers;
  std::vector<Block> blocks;
  std::vector<int> hidden_units;  ///< Units or channels of each hidden layer.
  std::int64_t count = 0;         ///< Of parameters.
  /// Two for each multiply-add in the matrix products and convolutions, for one example.
  std::int64_t forward_flops = 0;
  std::int64_t gradient_flops = 0;  ///< The forward pass included.
  std::int64_t activations = 0;     ///< Numbers that all layers give for one example.

  /// Whether it is only dense layers with a ReLU between each two.
  bool is_dense() const;
};

/// Stacks layers. A shape that does not work out is a std::invalid_argument.
class LayoutBuilder {
 public:
  explicit LayoutBuilder(Shape input) : layout_{.input = input}, shape_(input) {}

  LayoutBuilder& dense(int units);
  LayoutBuilder& convolution(int channels, int kernel, int padding);
  LayoutBuilder& relu();
  LayoutBuilder& max_pool(int kernel);
  /// Ends the model with a dense layer of one logit a class.
  Layout classifier(int classes);

 private:
  void add_weighted(Layer layer, std::vector<std::int64_t> shape, Shape output, bool hidden);
  void add_dense(int units, bool hidden);

  Layout layout_;
  Shape shape_;
  int feeding_layer_ = kWholeAxis;
};

}  // namespace starling
