#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>
#include <functional>
#include <map>
#include <memory>

#include "models/backend/torch/tracing/recorder.h"
#include "models/ops/ops.h"
#include "models/spec/model_graph.h"
#include "models/spec/module_state.h"

namespace starling {

/// What a pass needs besides weights and inputs.
struct PassOptions {
  bool is_training = false;
  Loss loss;                       ///< Only what it says of activations counts here.
  std::vector<std::int64_t> keys;  ///< Of random draws, one for each model; 0 if there are none.
  /// The examples are a run of pieces of this length, and each piece has a stream of its own.
  std::int64_t piece_length = std::numeric_limits<int>::max();
  std::int64_t first_piece = 0;
  /// For comparing one model with PyTorch: dropout keeps everything, every coin that can comes up
  /// 1, and other draws follow a fixed sequence. The package's FixedDraws does the same.
  bool has_fixed_draws = false;
  /// It is one model's on the CPU, and may use other kernels than LibTorch's usual ones.
  bool is_tuned = false;
  at::Tensor mask;  ///< Undefined unless there is padding; see task_losses.h.
  /// If it is defined, a language model's head gives a row only for these places, which are counted
  /// through all the examples.
  at::Tensor counted_places;
  /// If set, it is called after each node, and attention and recurrence run as plain products.
  std::function<void(const GraphNode&, const torch::jit::Stack& results)> observer;
};

/// One pass through a graph, as its ops see it. With several models the ops run under PyTorch's
/// vmap: a tensor then seems to be one model's, and hides an axis that runs over the models.
class GraphPass {
 public:
  GraphPass(const PassOptions& options, const at::Tensor& weights, std::int64_t examples);
  ~GraphPass();
  GraphPass(const GraphPass&) = delete;
  GraphPass& operator=(const GraphPass&) = delete;

  const PassOptions& options() const { return *options_; }
  std::int64_t models() const { return models_; }
  std::int64_t examples() const { return examples_; }
  /// Null unless the pass is being traced.
  compiler::Recorder* recorder() const { return recorder_; }
  /// Of the weights.
  const at::TensorOptions& tensor_options() const { return tensor_options_; }
  /// For sums: at least float32.
  at::ScalarType arithmetic() const;
  /// Whether LibTorch's fused attention and recurrence may run. They have no rules for vmap, and on
  /// a GPU some add in an order that changes from call to call. Compiled, their parts are faster.
  bool may_fuse() const;

  /// Whether it differs between the models.
  bool is_per_model(const at::Tensor& tensor) const;
  /// With the models along a new first axis.
  at::Tensor show_models(const at::Tensor& tensor) const;
  at::Tensor hide_models(const at::Tensor& tensor, std::int64_t axis = 0) const;

  /// Draws in [0, 1), of the type for sums.
  at::Tensor uniform(std::int64_t stream, at::IntArrayRef sizes);
  /// Flags of what dropout at this rate keeps.
  at::Tensor kept(double rate, std::int64_t stream, at::IntArrayRef sizes);
  /// `x` with this share of it set to zero and the rest scaled up. `sizes` are those of the draws.
  at::Tensor drop(const at::Tensor& x, double rate, std::int64_t stream, at::IntArrayRef sizes);

  /// By value: what the gradient holds for each running statistic, as UpdateRule describes it.
  std::map<int, at::Tensor> statistics_gaps;

 private:
  /// Calls `body(stream, count)` for each piece's share of `count` draws.
  template <class Body>
  void for_each_piece(std::int64_t stream, std::int64_t count, const Body& body) const;

  const PassOptions* options_;
  at::TensorOptions tensor_options_;
  std::int64_t models_;
  std::int64_t examples_;
  compiler::Recorder* recorder_;
  std::int64_t level_ = 0;  ///< Of vmap.
  at::Tensor keys_;
};

using SharedTensors = std::map<std::string, at::Tensor>;

/// A model's frozen tensors and constants, on a device and with floating ones in one type. All who
/// ask for the same get one copy between them, which on the CPU is the state's own if the types
/// agree. The state must outlive them.
std::shared_ptr<const SharedTensors> shared_tensors(const ModuleState& state,
                                                    const at::TensorOptions& options);

}  // namespace starling
