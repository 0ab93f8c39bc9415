#pragma once

#include <cstdint>

#include "models/cpu/kernels.h"
#include "models/cpu/lookahead.h"
#include "models/cpu/vectors.h"

namespace starling {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// See PixelLayer. These add in the order of VectorKernels' affine and product.
template <class T, class Isa>
class PixelKernels {
 public:
  static void forward(const PixelLayer<T>& job, const T* bias, T* out) {
    V::template with_tile<kMostPixelOutputs>(job.outputs, [&](auto outputs) {
      for (Index row = 0; row < job.rows; row += kAtOnce)
        forward_tile<outputs()>(job, row, bias, out);
    });
  }

  static void backward(const PixelLayer<T>& job, const T* error, T alpha, T beta, T* target) {
    V::template with_tile<kMostPixelOutputs>(job.outputs, [&](auto outputs) {
      for (Index pixel = 0; pixel < job.pixels; pixel += kAtOnce * kLanes)
        backward_tile<outputs()>(job, pixel, error, alpha, beta, target);
    });
  }

 private:
  using V = Vectors<T, Isa>;
  using Index = V::Index;
  using Vector = V::Vector;
  static constexpr Index kLanes = V::kLanes;
  /// The vectors of pixels for which a sum for every output fits in the registers.
  static constexpr int kAtOnce = Isa::kBytes == 64 ? 2 : 1;

  static Vector scaled(const std::uint8_t* pixels) {
    if constexpr (requires { Isa::scale_pixels(pixels, T()); })
      return Isa::scale_pixels(pixels, T{1} / 255);
    typename V::template VectorOf<std::int32_t, 4 * kLanes>::Type widened;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) widened[lane] = pixels[lane];
    return __builtin_convertvector(widened, Vector) * (T{1} / 255);
  }

  template <int Outputs>
  [[gnu::noinline]] static void forward_tile(const PixelLayer<T>& job, Index first_row,
                                             const T* bias, T* out) {
    // A tile that reaches past the last row takes that row again.
    Index rows[kAtOnce];
    for (int i = 0; i < kAtOnce; ++i)
      rows[i] = first_row + i < job.rows ? first_row + i : first_row;
    const Index pixels = job.pixels;
    Vector sums[kAtOnce][Outputs] = {};
    LookaheadShare<Isa> ahead(job.lookahead, pixels / kLanes);
#pragma GCC unroll 2
    for (Index k = 0; k < pixels; k += kLanes) {
      ahead.fetch_a_line();
      Vector inputs[kAtOnce];
#pragma GCC unroll 2
      for (int i = 0; i < kAtOnce; ++i) inputs[i] = scaled(job.images[rows[i]] + k);
#pragma GCC unroll 16
      for (int j = 0; j < Outputs; ++j) {
        const Vector weights = V::load(job.weight + (j * pixels) + k);
#pragma GCC unroll 2
        for (int i = 0; i < kAtOnce; ++i) sums[i][j] += inputs[i] * weights;
      }
    }
#pragma GCC unroll 2
    for (int i = 0; i < kAtOnce; ++i) {
      T totals[Outputs + kLanes];
      V::template sum_lanes_of_each<Outputs>(sums[i], totals);
      for (int j = 0; j < Outputs; ++j) out[(rows[i] * Outputs) + j] = totals[j] + bias[j];
    }
  }

  template <int Outputs>
  [[gnu::noinline]] static void backward_tile(const PixelLayer<T>& job, Index first, const T* error,
                                              T alpha, T beta, T* target) {
    const Index pixels = job.pixels;
    // A tile that reaches past the last pixel takes its first ones again.
    const Index step = first + kLanes < pixels ? kLanes : 0;
    Vector sums[kAtOnce][Outputs] = {};
    LookaheadShare<Isa> ahead(job.lookahead, job.rows);
#pragma GCC unroll 2
    for (Index row = 0; row < job.rows; ++row, error += Outputs) {
      ahead.fetch_a_line();
      Vector inputs[kAtOnce];
#pragma GCC unroll 2
      for (int i = 0; i < kAtOnce; ++i) inputs[i] = scaled(job.images[row] + first + (i * step));
#pragma GCC unroll 16
      for (int j = 0; j < Outputs; ++j) {
#pragma GCC unroll 2
        for (int i = 0; i < kAtOnce; ++i) sums[i][j] += error[j] * inputs[i];
      }
    }
    const auto for_each_sum = [&](const auto& body) {
#pragma GCC unroll 16
      for (int j = 0; j < Outputs; ++j) {
#pragma GCC unroll 2
        for (int i = 0; i < kAtOnce; ++i) body(sums[i][j], (j * pixels) + first + (i * step));
      }
    };
    const T* const before = job.weight;
    for_each_sum([&](Vector& sum, Index /*place*/) { sum *= alpha; });
    if (beta != 0)
      for_each_sum([&](Vector& sum, Index place) { sum += beta * V::load(before + place); });
    for_each_sum([&](Vector& sum, Index place) { V::store(target + place, sum); });
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling
