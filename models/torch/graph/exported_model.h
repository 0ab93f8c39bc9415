#pragma once

#include "models/data/dataset.h"
#include "models/layout.h"

namespace starling {

/// Reads what torch.export.save wrote. It throws unless the module can be trained on this data.
Layout load_exported_model(const Settings& settings, const Dataset& data);

}  // namespace starling
