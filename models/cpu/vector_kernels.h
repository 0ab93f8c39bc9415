#pragma once

#include <cstdint>
#include <type_traits>

#include "models/cpu/kernels.h"

namespace starling {

// This code calls no shared inline function, not even std::min or std::array's: the linker could
// pick the copy that was compiled for a wider instruction set than the CPU has.
// NOLINTBEGIN(modernize-avoid-c-arrays)

/// CpuKernels over the compiler's vector types. `Isa` is local to the file that uses it, and gives
/// the width of a register and tile shapes whose sums fit in the registers.
template <class T, class Isa>
class VectorKernels {
 public:
  static CpuKernels<T> table() {
    return {Isa::kName, affine, product, scale_pixels, largest_magnitude, quantize};
  }

 private:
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

  /// Calls `body` with the largest tile size up to Most that `left` can fill, and returns it.
  template <int Most, class Body>
  static int with_tile(Index left, const Body& body) {
    if constexpr (Most > 1) {
      if (left < Most) return with_tile<Most - 1>(left, body);
    }
    body(std::integral_constant<int, Most>());
    return Most;
  }

  template <int Rows, int Columns>
  [[gnu::noinline]] static void affine_tile(const Affine<T>& job, Index row, Index column) {
    const Index depth = job.depth;
    const T* x = job.x + (row * depth);
    const T* weight = job.weight + (column * depth);
    Vector sums[Rows][Columns] = {};
    const auto add = [&](Index k, const auto& keep) {
      Vector weights[Columns];
#pragma GCC unroll 8
      for (int j = 0; j < Columns; ++j) weights[j] = keep(load(weight + (j * depth) + k));
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const Vector inputs = load(x + (i * depth) + k);
#pragma GCC unroll 8
        for (int j = 0; j < Columns; ++j) sums[i][j] += inputs * weights[j];
      }
    };
    if (const Index ragged = depth % kLanes; ragged != 0) {
      const Mask fresh = last_lanes(ragged);
      add(depth - kLanes, [&](Vector all) { return fresh ? all : Vector{}; });
    }
    for (Index k = 0; k + kLanes <= depth; k += kLanes) add(k, [](Vector all) { return all; });
    T* out = job.out + (row * job.columns) + column;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Columns; ++j) {
        out[(i * job.columns) + j] = sum_lanes<Isa::kBytes>(sums[i][j]) + job.bias[column + j];
      }
    }
  }

  static void narrow_affine(const Affine<T>& job) {
    for (Index i = 0; i < job.rows; ++i) {
      for (Index j = 0; j < job.columns; ++j) {
        T sum = job.bias[j];
        for (Index k = 0; k < job.depth; ++k) {
          sum += job.x[(i * job.depth) + k] * job.weight[(j * job.depth) + k];
        }
        job.out[(i * job.columns) + j] = sum;
      }
    }
  }

  static void affine(const Affine<T>& job) {
    if (job.depth < kLanes) {
      narrow_affine(job);
      return;
    }
    for (Index column = 0; column < job.columns;) {
      column += with_tile<Isa::kAffineColumns>(job.columns - column, [&](auto columns) {
        for (Index row = 0; row < job.rows;) {
          row += with_tile<Isa::kAffineRows>(
              job.rows - row, [&](auto rows) { affine_tile<rows(), columns()>(job, row, column); });
        }
      });
    }
  }

  template <int Rows, int Vectors, bool Ragged>
  [[gnu::noinline]] static void product_tile(const Product<T>& job, Index row, Index column) {
    const Index columns = job.columns;
    const Index row_stride = job.a_row_stride;
    const T* a = job.a + (row * row_stride);
    const T* b = job.b + column;
    Vector sums[Rows][Vectors] = {};
    for (Index k = job.depth; k > 0; --k, a += job.a_depth_stride, b += columns) {
      Vector strip[Vectors];
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) strip[j] = load(b + (j * kLanes));
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
        for (int j = 0; j < Vectors; ++j) sums[i][j] += a[i * row_stride] * strip[j];
      }
    }
    T* c = job.c + (row * columns) + column;
    const T alpha = job.alpha;
    const T beta = job.beta;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) {
        T* place = c + (i * columns) + (j * kLanes);
        Vector result = alpha * sums[i][j];
        if (beta != 0) result += beta * load(place);
        if constexpr (Ragged) result = last_lanes(columns % kLanes) ? result : load(place);
        store(place, result);
      }
    }
  }

  static void narrow_product(const Product<T>& job) {
    for (Index i = 0; i < job.rows; ++i) {
      for (Index j = 0; j < job.columns; ++j) {
        T sum = 0;
        for (Index k = 0; k < job.depth; ++k) {
          sum += job.a[(i * job.a_row_stride) + (k * job.a_depth_stride)] *
                 job.b[(k * job.columns) + j];
        }
        T& result = job.c[(i * job.columns) + j];
        result = (job.alpha * sum) + (job.beta != 0 ? job.beta * result : 0);
      }
    }
  }

  static void product(const Product<T>& job) {
    if (job.columns < kLanes) {
      narrow_product(job);
      return;
    }
    for (Index row = 0; row < job.rows;) {
      row += with_tile<Isa::kProductRows>(job.rows - row, [&](auto rows) {
        constexpr int kRows = rows();
        Index column = 0;
        while (column + kLanes <= job.columns) {
          column += kLanes * with_tile<Isa::kProductVectors>(
                                 (job.columns - column) / kLanes, [&](auto vectors) {
                                   product_tile<kRows, vectors(), false>(job, row, column);
                                 });
        }
        if (column < job.columns) product_tile<kRows, 1, true>(job, row, job.columns - kLanes);
      });
    }
  }

  static void scale_pixels(const std::uint8_t* pixels, Index count, T* out) {
    for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(pixels[i]) / 255;
  }

  static T largest_magnitude(const T* numbers, Index count) {
    // Without their signs, floats order as integers do, with infinity and then NaN on top.
    using Unsigned = std::make_unsigned_t<Bits>;
    Unsigned largest = 0;
    for (Index i = 0; i < count; ++i) {
      const Unsigned magnitude = __builtin_bit_cast(Unsigned, numbers[i]) & (~Unsigned{0} >> 1U);
      largest = magnitude > largest ? magnitude : largest;
    }
    return __builtin_bit_cast(T, largest);
  }

  static void quantize(T* numbers, Index count, double half_of_levels, double scale) {
    const double spacing = scale / half_of_levels;
    for (Index i = 0; i < count; ++i) {
      const double level = __builtin_floor(numbers[i] * half_of_levels / scale);
      numbers[i] = static_cast<T>((level + 0.5) * spacing);
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling
