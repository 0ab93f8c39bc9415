#pragma once

#include "models/data/dataset.h"
#include "models/spec/layout.h"

namespace starling {

/// What several models do in one pass, under vmap.
enum class SharedPass : std::uint8_t {
  kGradients,
  kExamples,  ///< Gradients of single examples, at the same weights.
  kEvaluations,
};

/// PyTorch's rules for vmap are not all exact. So this runs a few models together and one by one,
/// and says what differs. It is empty if nothing does.
std::string fault_of_sharing(const Layout& layout, const Dataset& data, SharedPass kind);

}  // namespace starling
