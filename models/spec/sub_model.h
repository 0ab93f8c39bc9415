// Public API.
#pragma once

#include <cstdint>
#include <vector>

#include "models/spec/architecture.h"
#include "sim/base/random.h"

namespace starling {

/// A narrower model cut from a wider one. For each hidden layer it keeps some units,
/// in their order; inputs and outputs stay whole, and nothing is rescaled.
struct SubModel {
  int whole_size = 0;
  int size = 0;
  RandomKey key = 0;
  /// False draws the units uniformly. True takes a run of them, from the `key`th, wrapping round.
  bool consecutive = false;

  bool is_whole() const { return size == whole_size; }
};

/// The units that it keeps of each hidden layer.
std::vector<std::vector<int>> kept_units(const Architecture& architecture, const SubModel& cut);

/// For each parameter of a model with only `units`, its place among those of `whole`.
std::vector<std::int64_t> places_in(const Layout& whole,
                                    const std::vector<std::vector<int>>& units);

/// One block's share of those places is each of its row starts plus each of its offsets.
std::vector<std::int32_t> row_starts(const Block& block,
                                     const std::vector<std::vector<int>>& units);
std::vector<std::int32_t> offsets_in_a_row(const Block& block,
                                           const std::vector<std::vector<int>>& units);

/// The same places as runs: calls `visit(first, length)` for each, in order.
template <class Visit>
void for_each_run(const Layout& whole, const std::vector<std::vector<int>>& units,
                  const Visit& visit) {
  for (const Block& block : whole.blocks) {
    const std::int64_t row_length = block.inner * block.columns;
    std::vector<std::pair<std::int64_t, std::int64_t>> runs;
    if (block.column_layer == kWholeAxis) {
      runs.emplace_back(0, row_length);
    } else {
      for (const int column : units[block.column_layer]) {
        const std::int64_t start = column * block.inner;
        if (runs.empty() || runs.back().first + runs.back().second != start)
          runs.emplace_back(start, 0);
        runs.back().second += block.inner;
      }
    }
    const auto visit_row = [&](std::int64_t row) {
      for (const auto& [start, length] : runs)
        visit(block.offset + (row * row_length) + start, length);
    };
    if (block.row_layer != kWholeAxis) {
      for (const int row : units[block.row_layer]) visit_row(row);
    } else {
      for (int row = 0; row < block.rows; ++row) visit_row(row);
    }
  }
}

}  // namespace starling
