#pragma once

#include "models/cpu/kernels.h"
#include "models/cpu/vectors.h"

namespace starling {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// The part of CpuKernels that works on groups of images. Widths are multiples of kGroup.
template <class T, class Isa>
class ConvolutionKernels {
  using V = Vectors<T, Isa>;
  using Index = V::Index;
  using Vector = V::Vector;
  static constexpr Index kLanes = V::kLanes;

 public:
  static void stencil(const Stencil<T>& job) {
    for (Index line = 0; line < job.lines; ++line) {
      V::template in_even_tiles<Isa::kStencilRows>(job.rows, [&](auto rows, Index row) {
        constexpr int kRows = rows();
        V::template in_even_tiles<Isa::kProductVectors>(
            job.width / kLanes, [&](auto width, Index first) {
              stencil_tile<kRows, width()>(job, row, line, first * kLanes);
            });
      });
    }
  }

  static void correlation(const Correlation<T>& job) {
    V::template in_even_tiles<Isa::kAffineColumns>(job.rows, [&](auto rows, Index row) {
      constexpr int kRows = rows();
      V::template in_even_tiles<Isa::kAffineRows>(job.columns, [&](auto columns, Index column) {
        correlation_tile<kRows, columns()>(job, row, column);
      });
    });
  }

  static void pool(const Pooling<T>& job) {
    for_each_window(job, [&](Index out, const auto& for_each_input) {
      Vector top{};
      for_each_input([&](T* in) { top = V::load(in) > top ? V::load(in) : top; });
      V::store(job.out + out, top);
    });
  }

  /// As in PyTorch, the first of equal inputs takes the whole error.
  static void unpool(const Pooling<T>& job, const T* error) {
    for_each_window(job, [&](Index out, const auto& for_each_input) {
      const Vector top = V::load(job.out + out);
      Vector left = top > 0 ? V::load(error + out) : Vector{};
      for_each_input([&](T* in) {
        const Vector taken = V::load(in) == top ? left : Vector{};
        left -= taken;
        V::store(in, taken);
      });
    });
  }

 private:
  template <class Body>
  static void for_each_window(const Pooling<T>& pooling, const Body& body) {
    const Pooling<T> job = pooling;
    for (Index line = 0; line < job.lines; ++line) {
      for (Index at = 0; at < job.columns * kGroup; at += kLanes) {
        T* corner = job.in + (line * job.kernel * job.in_line) +
                    (at / kGroup * kGroup * job.kernel) + (at % kGroup);
        body((line * job.out_line) + at, [&](const auto& visit) {
          for (Index y = 0; y < job.kernel; ++y) {
            for (Index x = 0; x < job.kernel; ++x) visit(corner + (y * job.in_line) + (x * kGroup));
          }
        });
      }
    }
  }

  template <int Rows, int Width>
  [[gnu::noinline]] static void stencil_tile(const Stencil<T>& job, Index row, Index line,
                                             Index first) {
    const Index row_stride = job.a_row_stride;
    const T* a = job.a + (row * row_stride);
    const T* b = job.b.data + (line * job.b.line) + first;
    Vector sums[Rows][Width] = {};
    for (Index k = 0; k < job.depth; ++k, a += job.a_depth_stride) {
      Vector strip[Width];
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j) strip[j] = V::load(b + job.b.offsets[k] + (j * kLanes));
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
        for (int j = 0; j < Width; ++j) sums[i][j] += a[i * row_stride] * strip[j];
      }
    }
    T* c = job.c.data + (line * job.c.line) + first;
    const T* bias = job.bias;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      T* place = c + job.c.offsets[row + i];
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j, place += kLanes) {
        V::store(place, bias != nullptr ? sums[i][j] + bias[row + i] : sums[i][j] + V::load(place));
      }
    }
  }

  template <int Rows, int Columns>
  [[gnu::noinline]] static void correlation_tile(const Correlation<T>& job, Index row,
                                                 Index column) {
    Vector sums[Rows][Columns] = {};
    for (Index line = 0; line < job.lines; ++line) {
      const T* a = job.a.data + (line * job.a.line);
      const T* b = job.b.data + (line * job.b.line);
      for (Index at = 0; at < job.width; at += kLanes) {
        Vector left[Rows];
#pragma GCC unroll 8
        for (int i = 0; i < Rows; ++i) left[i] = V::load(a + job.a.offsets[row + i] + at);
#pragma GCC unroll 8
        for (int j = 0; j < Columns; ++j) {
          const Vector right = V::load(b + job.b.offsets[column + j] + at);
#pragma GCC unroll 8
          for (int i = 0; i < Rows; ++i) sums[i][j] += left[i] * right;
        }
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Columns; ++j) {
        T& out = job.out[((row + i) * job.columns) + column + j];
        out = (job.alpha * V::template sum_lanes<Isa::kBytes>(sums[i][j])) +
              (job.beta != 0 ? job.beta * out : 0);
      }
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling
