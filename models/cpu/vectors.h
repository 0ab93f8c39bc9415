#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

namespace starling {

// This code calls no shared inline function, not even std::min or std::array's: the linker could
// pick the copy that was compiled for a wider instruction set than the CPU has.
// NOLINTBEGIN(modernize-avoid-c-arrays)

/// The compiler's vector types for one instruction set.
template <class T, class Isa>
struct Vectors {
  using Index = std::int64_t;
  using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  template <class Element, int Bytes>
  struct VectorOf {
    using Type [[gnu::vector_size(Bytes)]] = Element;
  };
  using Vector = VectorOf<T, Isa::kBytes>::Type;
  using Mask = VectorOf<Bits, Isa::kBytes>::Type;
  static constexpr Index kLanes = Isa::kBytes / sizeof(T);

  static Vector load(const T* from) {
    Vector vector;
    __builtin_memcpy(&vector, from, sizeof vector);
    return vector;
  }

  static void store(T* to, Vector vector) { __builtin_memcpy(to, &vector, sizeof vector); }

  /// A row's ragged end is handled as its last whole vector, of which only these lanes are new.
  static Mask last_lanes(Index count) {
    Mask lane{};
    for (int i = 0; i < kLanes; ++i) lane[i] = i;
    return lane >= static_cast<Bits>(kLanes - count);
  }

  template <int Bytes>
  static T sum_lanes(VectorOf<T, Bytes>::Type vector) {
    if constexpr (Bytes == 2 * sizeof(T)) {
      return vector[0] + vector[1];
    } else {
      typename VectorOf<T, Bytes / 2>::Type halves[2];
      __builtin_memcpy(halves, &vector, Bytes);
      return sum_lanes<Bytes / 2>(halves[0] + halves[1]);
    }
  }

  /// Cuts both vectors into pieces of `Half` lanes, and adds each pair of neighbouring pieces.
  template <int Half, int... Lane>
  static Vector add_halves(Vector a, Vector b, std::integer_sequence<int, Lane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (Lane + (Lane / Half * Half))...) +
           __builtin_shufflevector(a, b, (Lane + (Lane / Half * Half) + Half)...);
  }

  /// Gives what sum_lanes does for each of `Count` vectors, in a third of the instructions. It
  /// writes whole vectors.
  template <int Count, int Width = kLanes>
  [[gnu::always_inline]] static void sum_lanes_of_each(const Vector* vectors, T* sums) {
    if constexpr (Width == 1) {
      __builtin_memcpy(sums, vectors, Count * sizeof(Vector));
    } else {
      Vector folded[(Count + 1) / 2];
#pragma GCC unroll 16
      for (int i = 0; i < Count; i += 2) {
        const Vector next = vectors[i + 1 < Count ? i + 1 : i];
        folded[i / 2] =
            add_halves<Width / 2>(vectors[i], next, std::make_integer_sequence<int, kLanes>());
      }
      sum_lanes_of_each<(Count + 1) / 2, Width / 2>(folded, sums);
    }
  }

  /// Calls `body` with the largest tile size up to Most that `left` can fill, and returns it.
  template <int Most, class Body>
  static int with_tile(Index left, const Body& body) {
    if constexpr (Most > 1) {
      if (left < Most) return with_tile<Most - 1>(left, body);
    }
    body(std::integral_constant<int, Most>());
    return Most;
  }

  /// Covers `count` with tiles of nearly equal size up to Most, calling `body(size, first)`.
  template <int Most, class Body>
  static void in_even_tiles(Index count, const Body& body) {
    for (Index first = 0; first < count;) {
      const Index tiles = (count - first + Most - 1) / Most;
      first += with_tile<Most>((count - first + tiles - 1) / tiles,
                               [&](auto size) { body(size, first); });
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling
