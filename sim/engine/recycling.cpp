#include "sim/engine/recycling.h"

#include <boost/scope/defer.hpp>

#include "sim/base/memory_limit.h"

namespace starling::detail {

constinit thread_local std::array<FreeBlock*, kSizes + 1> free_lists{};

namespace {

void empty_free_lists() {
  for (FreeBlock*& first : free_lists) {
    while (first != nullptr) ::operator delete(std::exchange(first, first->next));
  }
}

/// It empties the lists of the thread that asks, which otherwise keep the peak of its largest run.
const MemoryCache kFreeListsCache(empty_free_lists);

}  // namespace

void* new_block(std::size_t bytes) {
  thread_local const boost::scope::defer_guard at_exit(empty_free_lists);
  return ::operator new(bytes);
}

}  // namespace starling::detail
