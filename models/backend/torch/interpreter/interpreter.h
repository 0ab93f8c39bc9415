#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include "models/backend/torch/interpreter/aten_calls.h"
#include "models/backend/torch/interpreter/own_ops.h"
#include "models/backend/torch/interpreter/tuned_nodes.h"
#include "models/program/lowering.h"

namespace starling {

/// A node that failed, with the node in its message.
struct NodeError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Computes the nodes of one program in turn. Any number of threads may use it at once.
class Interpreter {
 public:
  /// What one pass needs for the nodes that run on the tuned kernels.
  using Workspace = std::vector<std::unique_ptr<TunedNodes>>;

  /// The program must outlive it. `lowered` are the nodes to run on the tuned kernels.
  Interpreter(const Program& program, const at::TensorOptions& options,
              std::vector<LoweredNodes> lowered);

  const Program& program() const { return *program_; }
  bool has_tuned_nodes() const { return !lowered_.empty(); }
  /// The nodes that are left to ATen.
  std::vector<const GraphNode*> untuned_nodes() const;
  /// Those that it has had to run model by model so far, for want of a rule for vmap.
  std::vector<const GraphNode*> unbatched_nodes() const;

  std::shared_ptr<Workspace> borrow_workspace() const;
  /// `values` has the inputs and the tensors that ATen's nodes read, and gets the outputs.
  void run(GraphPass& pass, std::vector<c10::IValue>& values, Workspace& workspace,
           const TunedNodes::Numbers& numbers) const;

 private:
  struct Step {
    const GraphNode* node = nullptr;
    std::optional<AtenCall> call;  ///< Empty for a chain.
    OwnOp own = nullptr;
    std::size_t chain = 0;
    std::vector<int> last_reads;  ///< Values that nothing needs after it.
    mutable std::atomic<bool> is_unbatched = false;
    mutable std::atomic<bool> fails_under_vmap = false;
  };

  void find_last_reads();
  static void compute(const Step& step, GraphPass& pass, torch::jit::Stack& stack);
  static void compute_for_all(const Step& step, GraphPass& pass, torch::jit::Stack& stack);
  static void compute_for_each(const Step& step, const GraphPass& pass, torch::jit::Stack& stack);
  static void run_node(const Step& step, GraphPass& pass, std::vector<c10::IValue>& values);

  const Program* program_;
  at::ScalarType type_;
  std::vector<LoweredNodes> lowered_;
  std::deque<Step> steps_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace starling
