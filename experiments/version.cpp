#include "experiments/version.h"

#include "starling_build.h"

namespace starling {

const char* starling_version() { return STARLING_VERSION; }
const char* starling_build() { return STARLING_BUILD; }

}  // namespace starling
