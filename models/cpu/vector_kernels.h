#pragma once

#include <cstdint>
#include <numbers>
#include <type_traits>

#include "models/cpu/convolution_kernels.h"
#include "models/cpu/kernels.h"
#include "models/cpu/lookahead.h"
#include "models/cpu/pixel_kernels.h"

namespace starling {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// CpuKernels over the compiler's vector types. `Isa` is local to the file that uses it, and gives
/// the width of a register and tile shapes whose sums fit in the registers.
template <class T, class Isa>
class VectorKernels {
 public:
  static CpuKernels<T> table() {
    using Images = ConvolutionKernels<T, Isa>;
    return {Isa::kName,
            affine,
            Isa::kProductVectors * kLanes,
            pack,
            packed_affine,
            product,
            PixelKernels<T, Isa>::forward,
            PixelKernels<T, Isa>::backward,
            Images::stencil,
            Images::correlation,
            Images::pool,
            Images::unpool,
            exponentials,
            adam,
            momentum,
            mix,
            scale_pixels,
            largest_magnitude,
            quantize};
  }

 private:
  using V = Vectors<T, Isa>;
  using Index = V::Index;
  using Bits = V::Bits;
  using Vector = V::Vector;
  using Mask = V::Mask;
  static constexpr Index kLanes = V::kLanes;

  template <int Rows, int Columns>
  [[gnu::noinline]] static void affine_tile(const Affine<T>& job, Index row, Index column) {
    const Index depth = job.depth;
    const T* x = job.x + (row * depth);
    const T* weight = job.weight + (column * depth);
    Vector sums[Rows][Columns] = {};
    const auto add = [&](Index k, const auto& keep) {
      Vector weights[Columns];
#pragma GCC unroll 8
      for (int j = 0; j < Columns; ++j) weights[j] = keep(V::load(weight + (j * depth) + k));
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const Vector inputs = V::load(x + (i * depth) + k);
#pragma GCC unroll 8
        for (int j = 0; j < Columns; ++j) sums[i][j] += inputs * weights[j];
      }
    };
    if (const Index ragged = depth % kLanes; ragged != 0) {
      const Mask fresh = V::last_lanes(ragged);
      add(depth - kLanes, [&](Vector all) { return fresh ? all : Vector{}; });
    }
    LookaheadShare<Isa> ahead(job.lookahead, depth / kLanes);
    for (Index k = 0; k + kLanes <= depth; k += kLanes) {
      ahead.fetch_a_line();
      add(k, [](Vector all) { return all; });
    }
    T* out = job.out + (row * job.columns) + column;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Columns; ++j) {
        out[(i * job.columns) + j] =
            V::template sum_lanes<Isa::kBytes>(sums[i][j]) + job.bias[column + j];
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
      column += V::template with_tile<Isa::kAffineColumns>(job.columns - column, [&](auto columns) {
        for (Index row = 0; row < job.rows;) {
          row += V::template with_tile<Isa::kAffineRows>(
              job.rows - row, [&](auto rows) { affine_tile<rows(), columns()>(job, row, column); });
        }
      });
    }
  }

  template <int Rows, int Width, bool Ragged>
  [[gnu::noinline]] static void product_tile(const Product<T>& job, Index row, Index column,
                                             const T* b, Index b_stride) {
    const Index columns = job.columns;
    const Index row_stride = job.a_row_stride;
    const T* a = job.a + (row * row_stride);

    Vector sums[Rows][Width] = {};
    LookaheadShare<Isa> ahead(job.lookahead, job.depth);
    for (Index k = job.depth; k > 0; --k, a += job.a_depth_stride, b += b_stride) {
      ahead.fetch_a_line();
      Vector strip[Width];
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j) strip[j] = V::load(b + (j * kLanes));
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
        for (int j = 0; j < Width; ++j) sums[i][j] += a[i * row_stride] * strip[j];
      }
    }
    T* c = job.c + (row * columns) + column;
    const T alpha = job.alpha;
    const T beta = job.beta;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j) {
        T* place = c + (i * columns) + (j * kLanes);
        Vector result = alpha * sums[i][j];
        if (beta != 0) result += beta * V::load(place);
        if constexpr (Ragged) result = V::last_lanes(columns % kLanes) ? result : V::load(place);
        V::store(place, result);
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
    // A shallow product is bound by reading and writing c, which is fastest along its rows. A deep
    // one is bound by reading b, and a strip of that fits in the nearest cache.
    constexpr Index kDeep = 32;
    const Index band = job.depth > kDeep ? job.rows : Isa::kProductRows;
    for (Index first = 0; first < job.rows; first += band) {
      const Index last = first + band < job.rows ? first + band : job.rows;
      Index column = 0;
      while (column + kLanes <= job.columns) {
        column += kLanes * V::template with_tile<Isa::kProductVectors>(
                               (job.columns - column) / kLanes, [&](auto width) {
                                 product_strip<width(), false>(job, first, last, column,
                                                               job.b + column, job.columns);
                               });
      }
      if (column < job.columns)
        product_strip<1, true>(job, first, last, job.columns - kLanes, job.b + job.columns - kLanes,
                               job.columns);
    }
  }

  template <int Width, bool Ragged>
  static void product_strip(const Product<T>& job, Index row, Index last_row, Index column,
                            const T* b, Index b_stride) {
    while (row < last_row)
      row += V::template with_tile<Isa::kProductRows>(last_row - row, [&](auto rows) {
        product_tile<rows(), Width, Ragged>(job, row, column, b, b_stride);
      });
  }

  /// Calls `body(vectors, first column, place in the packed weight)`. The last strip may overlap
  /// the one before.
  template <class Body>
  static void for_each_strip(const Affine<T>& job, const Body& body) {
    for (Index done = 0; done < job.columns;) {
      done += kLanes * V::template with_tile<Isa::kProductVectors>(
                           (job.columns - done + kLanes - 1) / kLanes, [&](auto width) {
                             const Index last_start = job.columns - (width() * kLanes);
                             body(width, done < last_start ? done : last_start, done * job.depth);
                           });
    }
  }

  static void pack(const Affine<T>& job, T* packed) {
    for_each_strip(job, [&](auto width, Index column, Index place) {
      for (Index k = 0; k < job.depth; ++k) {
        for (Index j = 0; j < width() * kLanes; ++j)
          packed[place++] = job.weight[((column + j) * job.depth) + k];
      }
    });
  }

  static void packed_affine(const Affine<T>& job) {
    const Product<T> product{job.rows, job.columns, job.depth, job.x, job.depth,
                             1,        nullptr,     job.out,   1,     0};
    for_each_strip(job, [&](auto width, Index column, Index place) {
      product_strip<width(), false>(product, 0, job.rows, column, job.weight + place,
                                    width() * kLanes);
    });
    for (Index i = 0; i < job.rows; ++i) {
      for (Index j = 0; j < job.columns; ++j) job.out[(i * job.columns) + j] += job.bias[j];
    }
  }

  static T root(T x) {
    if constexpr (sizeof(T) == 4) {
      return __builtin_sqrtf(x);
    } else {
      return __builtin_sqrt(x);
    }
  }

  static void exponentials(const T* __restrict x, Index count, T* __restrict out) {
    if constexpr (sizeof(T) == 4) {
      for (Index i = 0; i < count; ++i) out[i] = exponential_or_zero(x[i]);
      for (Index i = 0; i < count; ++i) {
        if (out[i] == 0) out[i] = __builtin_expf(x[i]);
      }
    } else {
      for (Index i = 0; i < count; ++i) out[i] = __builtin_exp(x[i]);
    }
  }

  /// It is worked out in doubles, as 2^k e^r. Where it lies so near halfway between two floats that
  /// the C library might round it the other way, or is out of the usual range, this gives 0.
  static float exponential_or_zero(float x) {
    static constexpr double kFactorials[] = {40'320, 5'040, 720, 120, 24, 6, 2, 1, 1};
    constexpr double kRounder = 0x1.8p52;
    constexpr double kDoubt = 0x1p-32;
    const double shifted = (x * std::numbers::log2e) + kRounder;
    const double r = x - ((shifted - kRounder) * std::numbers::ln2);
    double series = 1.0 / 362'880;
#pragma GCC unroll 9
    for (const double factorial : kFactorials) series = (series * r) + (1 / factorial);
    const double power =
        __builtin_bit_cast(double, __builtin_bit_cast(std::uint64_t, series) +
                                       (__builtin_bit_cast(std::uint64_t, shifted) << 52U));
    const auto above = static_cast<float>(power * (1 + kDoubt));
    const auto below = static_cast<float>(power * (1 - kDoubt));
    return above == below && __builtin_fabsf(x) < 80 ? above : 0;
  }

  static void adam(const AdamStep<T>& constants, Index count, const T* __restrict gradient,
                   T* __restrict weights, T* __restrict mean, T* __restrict square) {
    const AdamStep<T> c = constants;
    for (Index i = 0; i < count; ++i) {
      mean[i] += c.beta1_rest * (gradient[i] - mean[i]);
      square[i] += c.beta2_rest * ((gradient[i] * gradient[i]) - square[i]);
      weights[i] = (c.decay * weights[i]) -
                   (c.step * mean[i] / ((c.root_gain * root(square[i])) + c.epsilon));
    }
  }

  static void momentum(T lr, T decay, Index count, const T* __restrict gradient,
                       T* __restrict weights, T* __restrict buffer) {
    for (Index i = 0; i < count; ++i) {
      buffer[i] = (decay * buffer[i]) + gradient[i];
      weights[i] -= lr * buffer[i];
    }
  }

  static void mix(T a, const T* x, T b, const T* y, Index count, T* out) {
    // One loop whichever is overwritten, since that depends on timing and the bits must not.
#pragma GCC ivdep
    for (Index i = 0; i < count; ++i) out[i] = (a * x[i]) + (b * y[i]);
  }

  static void scale_pixels(const std::uint8_t* pixels, Index count, T* out) {
    for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(pixels[i]) * (T{1} / 255);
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
