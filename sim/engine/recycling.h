#pragma once

#include <cstddef>
#include <list>

// A contact makes and frees a few dozen small objects: coroutine frames, messages and links. Each
// thread keeps the blocks that it has freed, and hands out the newest first, which is still cached.

namespace starling::detail {

void* take_block(std::size_t bytes);
void give_back_block(void* block, std::size_t bytes) noexcept;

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
using RecycledList = std::list<T, RecyclingAllocator<T>>;

}  // namespace starling::detail
