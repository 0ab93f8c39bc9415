#pragma once

#include "models/data/raw_examples.h"

// Named features follow Hugging Face: `input_ids` has the tokens, and `attention_mask` is 0 at the
// padding.

namespace starling {

/// A row for each if all are sequences of one length, and otherwise flat.
Shape shape_of(const std::vector<NamedInput>& inputs);

/// For next-token. If each target is the token at its own place, as Hugging Face's labels are, it
/// moves to the place before. It says whether they did.
bool shift_labels(RawData& raw);

/// Fills Split::lengths, if the features are sequences with a mask.
void measure_lengths(Dataset& data);

}  // namespace starling
