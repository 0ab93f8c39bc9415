#pragma once

#include "models/data/dataset.h"
#include "models/spec/layout.h"

namespace starling {

/// The model of the EagerFitOp that this thread is running.
const Layout& layout_of_eager_fit();
const Dataset& data_of_eager_fit();

}  // namespace starling
