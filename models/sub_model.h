#pragma once

#include <cstdint>
#include <vector>

#include "models/architecture.h"
#include "sim/random.h"

namespace starling {

/// A narrower model cut from a wider one. For each hidden layer it keeps a uniform draw of units,
/// in their order; inputs and outputs stay whole, and nothing is rescaled.
struct SubModel {
  int whole_size = 0;
  int size = 0;
  RandomKey key = 0;

  bool is_whole() const { return size == whole_size; }
};

/// The units that it keeps of each hidden layer.
std::vector<std::vector<int>> kept_units(const Architecture& architecture, const SubModel& cut);

/// For each parameter of a model with only `units`, its place among those of `whole`.
std::vector<std::int64_t> places_in(const Layout& whole,
                                    const std::vector<std::vector<int>>& units);

}  // namespace starling
