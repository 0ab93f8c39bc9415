// Public API.
#pragma once

#include "experiments/catalog.h"

namespace starling {

/// The `starling` program, with whatever `extend` adds to its catalog. Call it from your own main.
int starling_main(int argc, const char* const* argv,
                  const std::function<void(Catalog&)>& extend = {});

}  // namespace starling
