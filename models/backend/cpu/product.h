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

/// Where a result goes: target = alpha result + beta before. `before` may be the target, or null.
template <class T>
struct Blend {
  T* target = nullptr;
  const T* before = nullptr;
  T alpha = 1, beta = 0;

  Blend from(Index offset) const {
    return {target + offset, before != nullptr ? before + offset : nullptr, alpha, beta};
  }
  /// For a further part of the same result.
  Blend continued() const { return {target, target, alpha, 1}; }
  /// Whether a result of zeros leaves the target as it is.
  bool only_adds() const { return before == target && beta == 1; }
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
  const T* row_bias = nullptr;  ///< If it is set, each row's sums start from a number of their own.
  bool is_in_cache = false;     ///< No copy of b would be quicker to read.
  Index b_column = 1;           ///< If it is not 1, the steps must lie side by side in b.
  bool rounds_to_bfloat16 = false;
  Lookahead* lookahead = nullptr;

  Product rows_from(Index first, Index count) const {
    Product part = *this;
    part.rows = count;
    part.a_rows += first;
    part.c_rows += first;
    if (d != nullptr) part.d_rows += first;
    if (row_bias != nullptr) part.row_bias += first;
    return part;
  }
  Product columns_from(Index first, Index count) const {
    Product part = *this;
    part.columns = count;
    part.b += first * b_column;
    part.c += first;
    if (d != nullptr) part.d += first;
    return part;
  }
};

/// Makes a Product one of dot products: the terms of each sum are `runs` stretches of its depth,
/// which lie side by side in both factors.
struct DotRuns {
  const Index* b_columns = nullptr;
  Index runs = 1;
  DepthStep stride{};
};

/// The result has from[i from_stride + j] in row j and column i.
template <class T>
struct Transposition {
  Index rows, columns;
  const T* from;
  Index from_stride;
  Blend<T> to;
  Index to_stride;
  Index before_stride = to_stride;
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

/// The ways to multiply by a b whose steps lie side by side, as a dense layer's weights do.
enum class ProductMethod : std::uint8_t {
  kPanels,      ///< multiply(), which transposes b.
  kDots,        ///< CpuKernels::dot_products.
  kTransposed,  ///< bᵀ aᵀ, with vectors along the rows. It transposes a and the result.
};
/// `may_transpose` says whether the last is open.
ProductMethod quickest_method(Index rows, Index columns, Index depth, Index lanes,
                              bool may_transpose);
/// The last columns that are quicker as dot products than as a part of a vector in the panels.
Index columns_left_to_dots(Index columns, Index depth, Index lanes);

/// `count` offsets that are `stride` apart.
std::vector<Index> evenly_spaced(Index count, Index stride);
std::vector<DepthStep> evenly_spaced(Index count, DepthStep stride);

}  // namespace starling
