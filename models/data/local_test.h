#pragma once

#include <cstdint>

#include "models/data/dataset.h"

namespace starling {

/// A device's examples under data.local_test. Both lists keep the order that they had.
struct LocalSplit {
  ExampleIds train, test;
};

/// Holds out a share of a device's examples, but never all. Every device ranks examples alike, so
/// one that several hold is nearly always on the same side for each. Of windows that overlap, it
/// holds out the last, and drops those that share a part with them.
LocalSplit split_locally(ExampleIds own, double share, const Dataset& data, std::uint64_t seed);

}  // namespace starling
