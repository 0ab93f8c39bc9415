#pragma once

#include <string>
#include <vector>

#include "models/data/dataset.h"
#include "models/spec/architecture.h"
#include "models/spec/function.h"

namespace starling {

/// What `train` in the config makes of the task's loss.
struct TaskLoss {
  std::uint64_t function = 0;  ///< If set, a Function of the output and the targets replaces it.
  double label_smoothing = 0;
  std::vector<double> class_weights;
  bool masks_logits = false;  ///< See Loss::only_labels.
};

/// Where a program finds the tensors whose names start with `prefix`.
struct TensorSource {
  std::string prefix;
  const Layout* layout = nullptr;  ///< Set if some are in a vector, which each pass is given.
  const ModuleState* state = nullptr;
};

/// A function with the graphs of its models and of the task's loss written into it.
struct LinkedFunction {
  SharedFunction function;
  SharedFunction task_loss;
  /// Its inputs are the function's, and then the class weights and the mask of the logits, if it
  /// has those. The first model's tensors have their own names.
  Program program;
  std::vector<TensorSource> others;  ///< The frozen models come first, in their order.
  PassFlops flops;
  std::string why_alone;  ///< As in Function.
  /// Its models trim sequences, and nothing else in it has an axis that runs along those.
  bool takes_any_length = false;
};

/// Values that the function takes from one model on one input come from a single pass through it,
/// unless it asks for the same one twice. What does not fit is a std::invalid_argument.
LinkedFunction link(SharedFunction function, const Architecture& architecture, TaskKind task,
                    const TaskLoss& loss, bool is_training);

/// A batch's features as a model takes them, and its targets.
Function::Input features_input(const Layout& layout, const Dataset& data);
Function::Input targets_input(const Layout& layout, const Dataset& data);

}  // namespace starling
