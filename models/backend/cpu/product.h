#pragma once

#include <vector>

#include "models/backend/cpu/aligned_vector.h"

namespace starling {

template <class T>
struct CpuKernels;

/// Memory that the next step will read. Some kernels bring a line of it into the cache on each turn
/// of their inner loops, so that a small step does not start by waiting for main memory.
struct Lookahead {
  struct Stretch {
    const char* next = nullptr;
    const char* end = nullptr;
  };
  Stretch* first = nullptr;
  Stretch* end = nullptr;
};

/// Where one term of a product's sums lies in each of its two factors.
struct DepthStep {
  Index a, b;
};

/// c = alpha a b + beta d, where tables say where the rows and the terms lie:
///
///   c[c_rows[i] + j] = alpha Σₖ a[a_rows[i] + steps[k].a] b[steps[k].b + j b_column] + beta d[…]
///
/// So a convolution, a sum of several products and a plain one are all the same to the kernel, and
/// none needs a copy of `a`. Rows of c may overlap if d is c.
template <class T>
struct Product {
  Index rows = 0, columns = 0, depth = 0;
  const T* a = nullptr;
  const Index* a_rows = nullptr;
  const T* b = nullptr;
  const DepthStep* steps = nullptr;
  T* c = nullptr;
  const Index* c_rows = nullptr;
  const T* d = nullptr;  ///< Null if nothing is added.
  const Index* d_rows = nullptr;
  T alpha = 1, beta = 1;
  Index b_column = 1;  ///< If it is not 1, the steps must lie side by side in b.
  bool rounds_to_bfloat16 = false;
  Lookahead* lookahead = nullptr;

  Product rows_from(Index first, Index count) const {
    Product part = *this;
    part.rows = count;
    part.a_rows += first;
    part.c_rows += first;
    if (d != nullptr) part.d_rows += first;
    return part;
  }
};

/// to[j to_stride + i] = alpha from[i from_stride + j] + beta before[j to_stride + i]
template <class T>
struct Transposition {
  Index rows, columns;
  const T* from;
  Index from_stride;
  T* to;
  Index to_stride;
  T alpha = 1, beta = 0;
  const T* before = nullptr;  ///< Null if nothing is added.
};

inline constexpr int kMostPixelOutputs = 12;
inline constexpr Index kPixelMultiple = 16;

/// A dense layer that reads images as the bytes that they are stored in. With so few outputs,
/// converting a pixel at each use costs less than moving a converted copy through the cache.
template <class T>
struct PixelLayer {
  Index rows;
  Index outputs;  ///< At most kMostPixelOutputs.
  Index pixels;   ///< A multiple of kPixelMultiple.
  const std::uint8_t* const* images;
  const T* weight;
  Lookahead* lookahead = nullptr;
};

/// Computes a product of any size, in blocks that stay in the cache.
template <class T>
void multiply(const CpuKernels<T>& kernels, const Product<T>& job);

/// For a b whose steps lie side by side: whether CpuKernels::dot_products is quicker than
/// multiply(), which must transpose b first.
bool prefers_dot_products(Index rows, Index columns, Index depth, Index lanes);

/// `count` offsets that are `stride` apart.
std::vector<Index> evenly_spaced(Index count, Index stride);
std::vector<DepthStep> evenly_spaced(Index count, DepthStep stride);

}  // namespace starling
