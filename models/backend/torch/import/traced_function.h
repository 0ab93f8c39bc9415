#pragma once

#include "models/program/export_archive.h"
#include "models/spec/function.h"

namespace starling {

/// Publishes a function whose graph torch.export has made. `described` has all but that graph and
/// its constants. A graph that cannot run is a std::invalid_argument.
SharedFunction load_function(const ArchiveFiles& files, Function described);

}  // namespace starling
