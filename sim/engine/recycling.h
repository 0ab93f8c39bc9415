#pragma once

#include <array>
#include <boost/container/list.hpp>
#include <cstddef>
#include <utility>

#include "sim/engine/footprint.h"

// A contact makes and frees a few dozen small objects: coroutine frames, messages and links. Each
// thread keeps the blocks that it has freed, and hands out the newest first, which is still cached.

namespace starling::detail {

inline constexpr std::size_t kSizeStep = 64;
inline constexpr std::size_t kSizes = 64;
#ifdef __SANITIZE_ADDRESS__
inline constexpr std::size_t kLargestRecycled = 0;  // Recycling would hide a use after free.
#else
inline constexpr std::size_t kLargestRecycled = kSizes * kSizeStep;
#endif

struct FreeBlock {
  FreeBlock* next;
};

extern constinit thread_local std::array<FreeBlock*, kSizes + 1> free_lists;
/// It also has the thread's lists emptied when that ends.
void* new_block(std::size_t bytes);

inline void* take_block(std::size_t bytes) {
  if (bytes > kLargestRecycled) return ::operator new(bytes);
  const std::size_t steps = (bytes + kSizeStep - 1) / kSizeStep;
  FreeBlock*& first = free_lists[steps];
  void* block = first == nullptr ? new_block(steps * kSizeStep) : std::exchange(first, first->next);
  Footprint::note(block, bytes);
  return block;
}

inline void give_back_block(void* block, std::size_t bytes) noexcept {
  if (bytes > kLargestRecycled) return ::operator delete(block);
  Footprint::forget(block);
  FreeBlock*& first = free_lists[(bytes + kSizeStep - 1) / kSizeStep];
  first = new (block) FreeBlock{first};
}

/// Objects of a class that derives from this live in recycled blocks.
struct Recycled {
  static void* operator new(std::size_t bytes) { return take_block(bytes); }
  static void operator delete(void* block, std::size_t bytes) { give_back_block(block, bytes); }
};

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(take_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { give_back_block(block, count * sizeof(T)); }
  bool operator==(const RecyclingAllocator&) const = default;
};

template <class T>
using RecycledList = boost::container::list<T, RecyclingAllocator<T>>;

}  // namespace starling::detail
