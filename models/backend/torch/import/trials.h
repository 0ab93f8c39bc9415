#pragma once

#include <ATen/core/Tensor.h>

#include "models/data/dataset.h"
#include "models/spec/layout.h"

namespace starling {

// What an imported module is tried on.

inline constexpr std::int64_t kTrialExamples = 7;

/// As [examples, 1, numbers]. Integers reach their extremes, which an embedding must have rows for.
/// Named columns are real ones, and sequences that are trimmed have their mean length.
std::vector<at::Tensor> trial_inputs(const ModelGraph& graph, const Dataset& data);
std::vector<at::Tensor> first_examples(const std::vector<at::Tensor>& inputs, std::int64_t count);
/// The saved weights may hide what the graph does: a head of zeros gives zeros for any input.
at::Tensor trial_weights(const Layout& layout);

/// Runs an exported model on a few examples, to fill in its FLOPs and activations and to learn
/// whether it mixes examples. A model that fails, or whose outputs do not suit the task, is a
/// std::invalid_argument.
void try_out(Layout& layout, const Dataset& data);

/// What several models do in one pass, under vmap.
enum class SharedPass : std::uint8_t {
  kGradients,
  kExamples,  ///< Gradients of single examples, at the same weights.
  kEvaluations,
};

/// PyTorch's rules for vmap are not all exact. So this runs a few models together and one by one,
/// and says what differs. It is empty if nothing does.
std::string fault_of_sharing(const Layout& layout, const Dataset& data, SharedPass kind);

/// The loss takes logits. So where a program's outputs turn out to be probabilities, this adds the
/// nodes that undo that. Outputs that are neither are a std::invalid_argument.
void turn_probabilities_into_logits(Layout& layout, const Dataset& data);

}  // namespace starling
