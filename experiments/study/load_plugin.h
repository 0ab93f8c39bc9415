#pragma once

#include "experiments/catalog.h"

namespace starling {

/// Loads a shared library that has STARLING_PLUGIN, and lets it add to the catalog. One from
/// another build is an InputError.
void load_plugin(const std::string& path, Catalog& catalog);

}  // namespace starling
