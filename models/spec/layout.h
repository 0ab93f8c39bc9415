// Public API.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "models/data/dataset.h"

namespace starling {

/// The share of the way to a minibatch's running statistics that one step goes, as in PyTorch.
inline constexpr double kStatisticsRate = 0.1;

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

  std::shared_ptr<const ModelGraph> graph;           ///< What it computes.
  std::shared_ptr<const std::vector<double>> start;  ///< Its initial vector, if that is not drawn.
  std::vector<std::string> metric_names;  ///< What a module with its own loss gives besides that.
  std::string digest;  ///< Of a model that its name and its settings do not determine.

  bool has(Layer::Kind kind) const;
  bool has_statistics() const { return trainable < count; }
};

}  // namespace starling
