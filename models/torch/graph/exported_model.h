#pragma once

#include "models/data/dataset.h"
#include "models/graph/export_archive.h"
#include "models/layout.h"

namespace starling {

/// Reads what torch.export.save wrote. It throws unless the module can be trained on this data.
Layout load_exported_model(const Settings& settings, const Dataset& data);
/// The same for the members of such a file. `source` names them in messages.
Layout load_exported_model(const ArchiveFiles& files, const std::string& source,
                           const Settings& settings, const Dataset& data);

}  // namespace starling
