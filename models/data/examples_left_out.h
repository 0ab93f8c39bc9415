#pragma once

#include "models/data/raw_examples.h"

namespace starling {

Parameter padding_parameter();

/// Makes -100 of each target that is `data.padding`. Rows of token ids that are plainly padded are
/// refused unless that key says what is meant.
void leave_out_padding(RawData& raw, const Settings& settings, const std::string& source);

Parameter signed_labels_parameter();

/// Drops examples whose class label is -100, as PyTorch ignores them. Refuses labels that stand in
/// for unknown ones, such as the -1 of a test split whose labels are kept secret.
void settle_unlabelled(RawData& raw, const Settings& settings, const std::string& source);

}  // namespace starling
