// Public API.
#pragma once

#include "experiments/catalog.h"
#include "starling_build.h"

/// Makes a shared library a plugin. `extend` is a function that takes a starling::Catalog&.
#define STARLING_PLUGIN(extend)                                             \
  extern "C" const char* starling_plugin_build() { return STARLING_BUILD; } \
  extern "C" void starling_plugin_extend(starling::Catalog& catalog) { (extend)(catalog); }
