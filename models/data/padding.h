#pragma once

#include "models/data/raw_examples.h"

namespace starling {

Parameter padding_parameter();

/// Makes -100 of each target that is `data.padding`. Rows of token ids that are plainly padded are
/// refused unless that key says what is meant.
void leave_out_padding(RawData& raw, const Settings& settings, const std::string& source);

}  // namespace starling
