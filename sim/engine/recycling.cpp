#include "sim/engine/recycling.h"

#include <array>
#include <new>
#include <utility>

#include "sim/base/memory_limit.h"
#include "sim/engine/footprint.h"

namespace starling::detail {
namespace {

constexpr std::size_t kSizeStep = 64;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kLargestRecycled = 0;  // A recycled block would hide a use after free.
#else
constexpr std::size_t kLargestRecycled = 4096;
#endif

struct FreeBlock {
  FreeBlock* next;
};

struct FreeLists {
  FreeLists() = default;
  FreeLists(const FreeLists&) = delete;
  FreeLists& operator=(const FreeLists&) = delete;
  ~FreeLists() { empty(); }

  void empty() {
    for (FreeBlock*& first : by_size) {
      while (first != nullptr) ::operator delete(std::exchange(first, first->next));
    }
  }

  std::array<FreeBlock*, (kLargestRecycled / kSizeStep) + 1> by_size{};
};

thread_local FreeLists free_lists;
/// It empties the lists of the thread that asks, which otherwise keep the peak of its largest run.
const MemoryCache kFreeListsCache([] { free_lists.empty(); });

std::size_t size_class(std::size_t bytes) { return (bytes + kSizeStep - 1) / kSizeStep; }

}  // namespace

void* take_block(std::size_t bytes) {
  if (bytes > kLargestRecycled) return ::operator new(bytes);
  FreeBlock*& first = free_lists.by_size[size_class(bytes)];
  void* block = first == nullptr ? ::operator new(size_class(bytes) * kSizeStep)
                                 : std::exchange(first, first->next);
  Footprint::note(block, bytes);
  return block;
}

void give_back_block(void* block, std::size_t bytes) noexcept {
  if (bytes > kLargestRecycled) {
    ::operator delete(block);
    return;
  }
  Footprint::forget(block);
  FreeBlock*& first = free_lists.by_size[size_class(bytes)];
  first = new (block) FreeBlock{first};
}

}  // namespace starling::detail
