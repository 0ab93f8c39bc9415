#pragma once

#include <cstdint>
#include <vector>

namespace starling {

/// c = beta c + alpha a b, where b (depth × columns) and c (rows × columns) are row-major, and
/// a's element (i, k) is a[i * a_row_stride + k * a_depth_stride]. A beta of 0 ignores what c held.
template <class T>
struct Product {
  std::int64_t rows, columns, depth;
  const T* a;
  std::int64_t a_row_stride, a_depth_stride;
  const T* b;
  T* c;
  T alpha, beta;
};

/// out = x weightᵀ + bias for row-major x (rows × depth) and weight (columns × depth).
template <class T>
struct Affine {
  std::int64_t rows, columns, depth;
  const T* x;
  const T* weight;
  const T* bias;
  T* out;
};

/// The inner loops of the CPU fast path, for one instruction set. Libraries pack both matrices of a
/// product first, which costs more than the product itself at a batch of 10; these do not.
template <class T>
struct CpuKernels {
  const char* name;
  void (*affine)(const Affine<T>&);
  void (*product)(const Product<T>&);
  void (*scale_pixels)(const std::uint8_t* pixels, std::int64_t count, T* out);
  /// Infinite or NaN if any number is.
  T (*largest_magnitude)(const T* numbers, std::int64_t count);
  /// Moves each number to its level; see codec.h.
  void (*quantize)(T* numbers, std::int64_t count, double half_of_levels, double scale);
};

/// The sets that this CPU can run, fastest first. T is float or double.
template <class T>
const std::vector<CpuKernels<T>>& supported_kernels();

template <class T>
const CpuKernels<T>& cpu_kernels() {
  return supported_kernels<T>().front();
}

// Each lives in a file that is compiled for its instruction set.
template <class T>
CpuKernels<T> portable_kernels();
template <class T>
CpuKernels<T> avx2_kernels();
template <class T>
CpuKernels<T> avx512_kernels();

}  // namespace starling
