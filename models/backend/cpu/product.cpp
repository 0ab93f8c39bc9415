#include "models/backend/cpu/product.h"

#include <algorithm>
#include <array>

#include "models/backend/cpu/kernels.h"

namespace starling {
namespace {

constexpr Index kDeepestBlock = 256;
/// A panel of this depth stays in the nearest cache.
constexpr Index kDeepestPanel = 128;
/// So many numbers of a stay in the second cache while the panels of b pass.
constexpr Index kNumbersInABlock = 1 << 17;
constexpr Index kWidestPanelBytes = 256;
/// What it costs to add up the lanes of a dot product, in multiply-adds of whole vectors.
constexpr Index kSummingLanes = 4;

/// The part of a product that has these steps. Later parts add to what the first has made.
template <class T>
Product<T> steps_from(const Product<T>& job, Index first, Index count) {
  Product<T> part = job;
  part.depth = count;
  part.steps += first;
  part.rounds_to_bfloat16 = job.rounds_to_bfloat16 && first + count == job.depth;
  if (first == 0) return part;
  part.row_bias = nullptr;
  part.d = job.c;
  part.d_rows = job.c_rows;
  part.beta = 1;
  return part;
}

/// Copies b strip by strip into a panel, whose rows lie side by side.
template <class T>
void multiply_by_panels(const CpuKernels<T>& kernels, const Product<T>& job) {
  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init)
  alignas(64) std::array<T, kDeepestPanel * kWidestPanelBytes / sizeof(T)> panel;
  std::array<DepthStep, kDeepestPanel> steps;
  // NOLINTEND(cppcoreguidelines-pro-type-member-init)
  const Index vectors = parts_of(job.columns, kernels.lanes);
  const Index strips = parts_of(vectors, kernels.strip / kernels.lanes);
  const Index strip = kernels.lanes * parts_of(vectors, strips);
  for (Index k = 0; k < job.depth; ++k) steps[k] = {job.steps[k].a, k * strip};
  for (Index i = 0; i < strips; ++i) {
    // The strips are of even widths, since a narrow one would wait for its loads.
    const Index column = kernels.lanes * (i * vectors / strips);
    Product<T> part = job.columns_from(
        column, std::min(kernels.lanes * ((i + 1) * vectors / strips), job.columns) - column);
    if (job.b_column == 1) {
      kernels.copy_rows(part.b, job.steps, job.depth, part.columns, panel.data(), strip);
    } else {
      kernels.transpose(
          {part.columns, job.depth, part.b + job.steps->b, job.b_column, {panel.data()}, strip});
    }
    part.b = panel.data();
    part.b_column = 1;
    part.steps = steps.data();
    kernels.product(part);
  }
}

}  // namespace

template <class T>
void multiply(const CpuKernels<T>& kernels, const Product<T>& job) {
  // A copy of b pays only if many rows use it, and it is too large to stay in the nearest cache.
  constexpr Index kFewestRows = 48;
  constexpr Index kNumbersNearby = 1 << 14;
  const bool has_panels =
      job.b_column != 1 ||
      (!job.is_in_cache && job.rows >= kFewestRows && job.columns > kernels.strip &&
       job.depth > kShallowProduct && job.depth * job.columns > kNumbersNearby);
  const Index depth = even_part(job.depth, has_panels ? kDeepestPanel : kDeepestBlock);
  if (!has_panels && depth == job.depth) {
    kernels.product(job);
    return;
  }
  const Index rows = even_part(job.rows, kNumbersInABlock / depth);
  for (Index row = 0; row < job.rows; row += rows) {
    const Product<T> band = job.rows_from(row, std::min(rows, job.rows - row));
    for (Index first = 0; first < job.depth; first += depth) {
      const Product<T> block = steps_from(band, first, std::min(depth, job.depth - first));
      if (has_panels) {
        multiply_by_panels(kernels, block);
      } else {
        kernels.product(block);
      }
    }
  }
}

template void multiply(const CpuKernels<float>&, const Product<float>&);
template void multiply(const CpuKernels<double>&, const Product<double>&);

ProductMethod quickest_method(Index rows, Index columns, Index depth, Index lanes,
                              bool may_transpose) {
  // The costs are in multiply-adds of whole vectors.
  constexpr Index kTransposingAVector = 6;
  const Index by_dots = rows * columns * (parts_of(depth, lanes) + kSummingLanes);
  const Index by_panels = depth * parts_of(columns, lanes) * (rows + kTransposingAVector);
  const Index transposed = parts_of(rows, lanes) * ((depth * columns * 11 / 10) +
                                                    ((depth + columns) * kTransposingAVector));
  // Neither of the last two is blocked for the cache.
  const bool fits = rows * depth <= kNumbersInABlock;
  if (may_transpose && fits && transposed < std::min(by_dots, by_panels))
    return ProductMethod::kTransposed;
  return by_dots < by_panels && (fits || columns < lanes) ? ProductMethod::kDots
                                                          : ProductMethod::kPanels;
}

Index columns_left_to_dots(Index columns, Index depth, Index lanes) {
  // They read all of a once more, so they must save a quarter of the vector's cost.
  const Index left = columns > lanes ? columns % lanes : 0;
  return 4 * left * (parts_of(depth, lanes) + kSummingLanes) <= 3 * depth ? left : 0;
}

std::vector<Index> evenly_spaced(Index count, Index stride) {
  std::vector<Index> offsets(count);
  for (Index i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

std::vector<DepthStep> evenly_spaced(Index count, DepthStep stride) {
  std::vector<DepthStep> steps(count);
  for (Index k = 0; k < count; ++k) steps[k] = {k * stride.a, k * stride.b};
  return steps;
}

}  // namespace starling
