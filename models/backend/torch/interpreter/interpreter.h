#pragma once

#include <atomic>
#include <deque>
#include "models/backend/torch/interpreter/aten_calls.h"
#include "models/backend/torch/interpreter/own_ops.h"

namespace starling {

/// A node that failed, with the node in its message.
struct NodeError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Computes the nodes of one program in turn. Any number of threads may use it at once.
class Interpreter {
 public:
  /// The program must outlive it.
  Interpreter(const Program& program, const at::TensorOptions& options);

  const Program& program() const { return *program_; }
  /// The nodes that it has had to run model by model so far, for want of a rule for vmap.
  std::vector<const GraphNode*> unbatched_nodes() const;

  /// `values` has the inputs and the model's tensors, and gets the outputs.
  void run(GraphPass& pass, std::vector<c10::IValue>& values) const;

 private:
  struct Step {
    const GraphNode* node = nullptr;
    AtenCall call;
    OwnOp own = nullptr;
    std::vector<int> last_reads;  ///< Values that nothing needs after it.
    mutable std::atomic<bool> is_unbatched = false;
    mutable std::atomic<bool> fails_under_vmap = false;
  };

  void find_last_reads();
  static void compute_for_all(const Step& step, GraphPass& pass, torch::jit::Stack& stack);
  static void compute_for_each(const Step& step, const GraphPass& pass, torch::jit::Stack& stack);
  static void run_node(const Step& step, GraphPass& pass, std::vector<c10::IValue>& values);

  const Program* program_;
  std::deque<Step> steps_;
};

}  // namespace starling
