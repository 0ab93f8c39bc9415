#include "models/backend/cpu/robust_statistics.h"

#include <algorithm>
#include <ranges>

#include "models/backend/cpu/kernels.h"

namespace starling {
namespace {

/// The pairs of rows to put in order, one after another: Batcher's odd-even merge sort.
std::vector<RowPair> sorting_network(int rows) {
  std::vector<RowPair> pairs;
  for (int run = 1; run < rows; run *= 2) {
    for (int gap = run; gap > 0; gap /= 2) {
      for (int first = gap % run; first + gap < rows; first += 2 * gap) {
        for (int low = first; low < std::min(first + gap, rows - gap); ++low) {
          if (low / (2 * run) == (low + gap) / (2 * run)) pairs.push_back({low, low + gap});
        }
      }
    }
  }
  return pairs;
}

/// Those exchanges that the rows between the trimmed ones depend on.
std::vector<RowPair> exchanges_for(int rows, Index trimmed) {
  std::vector<bool> matters(rows);
  std::fill(matters.begin() + trimmed, matters.end() - trimmed, true);
  std::vector<RowPair> kept;
  for (const RowPair& pair : sorting_network(rows) | std::views::reverse) {
    if (!matters[pair.low] && !matters[pair.high]) continue;
    matters[pair.low] = matters[pair.high] = true;
    kept.push_back(pair);
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace

template <class T>
bool trimmed_means(std::span<const T* const> rows, Index columns, Index trimmed, T* out) {
  AlignedVector<T> band(rows.size() * kSortedBytes / sizeof(T));
  return cpu_kernels<T>().trimmed_means(rows, columns,
                                        exchanges_for(static_cast<int>(rows.size()), trimmed),
                                        trimmed, band.data(), out);
}

template <class T>
std::vector<double> squared_distances(std::span<const T* const> rows, Index columns) {
  // A band of all the rows stays in the cache, and its short sums round little.
  constexpr Index kBand = 768;
  const Index count = std::ssize(rows);
  std::vector<double> distances(count * count);
  std::vector<Lookahead::Stretch> next_band(count);
  for (Index first = 0; first < columns; first += kBand) {
    const Index end = std::min(first + kBand, columns);
    std::ranges::transform(rows, next_band.begin(), [&](const T* row) {
      return Lookahead::Stretch{
          reinterpret_cast<const char*>(row + end),
          reinterpret_cast<const char*>(row + std::min(end + kBand, columns))};
    });
    Lookahead next{next_band.data(), next_band.data() + count};
    cpu_kernels<T>().add_squared_distances(rows, first, end, &next, distances.data());
  }
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < i; ++j) distances[(i * count) + j] = distances[(j * count) + i];
  }
  return distances;
}

template bool trimmed_means(std::span<const float* const>, Index, Index, float*);
template bool trimmed_means(std::span<const double* const>, Index, Index, double*);
template std::vector<double> squared_distances(std::span<const float* const>, Index);
template std::vector<double> squared_distances(std::span<const double* const>, Index);

}  // namespace starling
