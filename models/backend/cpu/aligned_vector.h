#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <cstdint>
#include <vector>

namespace starling {

using Index = std::int64_t;

template <class T>
using AlignedVector = std::vector<T, boost::alignment::aligned_allocator<T, 64>>;

template <class T>
T* with_room(AlignedVector<T>& buffer, Index count) {
  if (std::ssize(buffer) < count) buffer.resize(count);
  return buffer.data();
}

/// How many parts of that size cover `count`.
constexpr Index parts_of(Index count, Index size) { return (count + size - 1) / size; }
constexpr Index rounded_up(Index count, Index size) { return parts_of(count, size) * size; }
/// The size of nearly equal parts, of at most `most`, that cover `count`.
constexpr Index even_part(Index count, Index most) {
  return count <= most ? count : parts_of(count, parts_of(count, most));
}

}  // namespace starling
