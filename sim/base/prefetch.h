#pragma once

#include <cstddef>

namespace starling {

/// Starts bringing memory into the cache, without waiting for it.
inline void prefetch(const void* start, std::size_t bytes) {
  constexpr std::size_t kCacheLine = 64;
  const auto* first = static_cast<const char*>(start);
  for (std::size_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(first + at);
  __builtin_prefetch(first + bytes - 1);
}

template <class Object>
void prefetch(const Object& object) {
  prefetch(&object, sizeof object);
}

}  // namespace starling
