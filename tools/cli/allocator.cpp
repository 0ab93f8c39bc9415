// The control plane makes small objects that workers free, which glibc's allocator does slowly.
// mimalloc's own operators abort without a word when memory runs out, so these throw instead.
#include <mimalloc.h>

#include <new>

#include "sim/base/memory_limit.h"

namespace {

void* or_throw(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

// NOLINTNEXTLINE(cert-err58-cpp,bugprone-throwing-static-initialization)
const starling::MemoryCache kFreedPages([] {
  // Other threads' pages cannot be collected from here, so from now on they go back at once.
  if (starling::memory_is_tight()) mi_option_set(mi_option_purge_delay, 0);
  mi_collect(/*force=*/true);
});

/// LibTorch fills its tables before mimalloc has started. Without an arena, they would take a
/// thousand mappings of their own, which slows the program's start.
void reserve_first_arena() {
  constexpr std::size_t kBytes = 64 << 20;
  mi_reserve_os_memory(kBytes, /*commit=*/true, /*allow_large=*/false);
}
[[gnu::used,
  gnu::section(".preinit_array")]] void (*const kBeforeLibraries)() = reserve_first_arena;

}  // namespace

// The standard library's forms for arrays call these.
void* operator new(std::size_t bytes) { return or_throw(mi_malloc(bytes)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return or_throw(mi_malloc_aligned(bytes, static_cast<std::size_t>(alignment)));
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return mi_malloc(bytes);
}
void* operator new(std::size_t bytes, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return mi_malloc_aligned(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept { mi_free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { mi_free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { mi_free(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  mi_free(block);
}
