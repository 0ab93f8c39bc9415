#include "sim/base/memory_limit.h"

namespace starling {

// memory.cmake gives these two names their meaning.
void* uncounted_new(std::size_t bytes) __asm__("__real__Znwm");
void* counted_new(std::size_t bytes) __asm__("__wrap__Znwm");

void* counted_new(std::size_t bytes) {
  count_allocation(bytes);
  return uncounted_new(bytes);
}

}  // namespace starling
