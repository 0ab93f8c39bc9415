#pragma once

#include "models/data/dataset.h"
#include "models/program/export_archive.h"
#include "models/spec/layout.h"

namespace starling {

/// Reads what torch.export.save wrote. It throws unless the module can be trained on this data.
Layout load_exported_model(const Settings& settings, const Dataset& data);
/// The same for the members of such a file. `source` names them in messages.
Layout load_exported_model(const ArchiveFiles& files, const std::string& source,
                           const Settings& settings, const Dataset& data);
/// The same without any data, task or settings, so that every output is kept and nothing has been
/// tried. What cannot run is a std::invalid_argument.
Layout layout_as_exported(const ArchiveFiles& files);

}  // namespace starling
