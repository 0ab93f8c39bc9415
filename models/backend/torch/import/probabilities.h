#pragma once

#include "models/data/dataset.h"
#include "models/spec/layout.h"

namespace starling {

/// The loss takes logits. So where a program's outputs turn out to be probabilities, this adds the
/// nodes that undo that. Outputs that are neither are a std::invalid_argument.
void turn_probabilities_into_logits(Layout& layout, const Dataset& data);

}  // namespace starling
