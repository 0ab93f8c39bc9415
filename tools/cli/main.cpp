#include <cstdio>
#include <cstdlib>
#include <optional>

#include "tools/starling.h"

int main(int argc, char** argv) {
  static std::optional<int> status;
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  // Taking LibTorch's tables apart would be a large share of a short run. This skips only what was
  // made before main(), so a plug-in's objects are still destroyed.
  std::atexit([] {
    if (status && std::fflush(nullptr) == 0) std::_Exit(*status);
  });
#endif
  return status.emplace(starling::starling_main(argc, argv));
}
