#pragma once

#include "experiments/catalog.h"

namespace starling {

// All of these come from the parameters' declarations.

/// The config's own keys: "config" for those at the top, then each section's.
std::vector<Description> config_sections();

/// A JSON Schema of a config, for editors. `starling check` is stricter.
std::string json_schema(const Catalog& catalog);

/// docs/reference.md.
std::string markdown_reference(const Catalog& catalog);

}  // namespace starling
