#include "models/backend/cpu/kernels.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace starling {
namespace {

/// The pairs of rows to put in order, one after another: Batcher's odd-even merge sort.
std::vector<std::pair<std::int64_t, std::int64_t>> sorting_network(std::int64_t rows) {
  std::vector<std::pair<std::int64_t, std::int64_t>> pairs;
  for (std::int64_t run = 1; run < rows; run *= 2) {
    for (std::int64_t gap = run; gap > 0; gap /= 2) {
      for (std::int64_t first = gap % run; first + gap < rows; first += 2 * gap) {
        for (std::int64_t low = first; low < std::min(first + gap, rows - gap); ++low) {
          if (low / (2 * run) == (low + gap) / (2 * run)) pairs.emplace_back(low, low + gap);
        }
      }
    }
  }
  return pairs;
}

}  // namespace

template <class T>
void sort_columns(T* matrix, std::int64_t rows, std::int64_t columns) {
  // So many columns at a time are copied side by side, where they stay in the nearest cache.
  constexpr std::int64_t kWidth = 64;
  const auto pairs = sorting_network(rows);
  std::vector<T> band(rows * kWidth);
  for (std::int64_t first = 0; first < columns; first += kWidth) {
    const std::int64_t width = std::min(kWidth, columns - first);
    for (std::int64_t row = 0; row < rows; ++row)
      std::copy_n(matrix + (row * columns) + first, width, &band[row * kWidth]);
    for (const auto& [low, high] : pairs) {
      T* __restrict lower = &band[low * kWidth];
      T* __restrict higher = &band[high * kWidth];
      for (std::int64_t i = 0; i < kWidth; ++i) {
        const T one = lower[i];
        const T other = higher[i];
        lower[i] = other < one ? other : one;
        higher[i] = one > other ? one : other;
      }
    }
    for (std::int64_t row = 0; row < rows; ++row)
      std::copy_n(&band[row * kWidth], width, matrix + (row * columns) + first);
  }
}

template void sort_columns(float*, std::int64_t, std::int64_t);
template void sort_columns(double*, std::int64_t, std::int64_t);

}  // namespace starling
