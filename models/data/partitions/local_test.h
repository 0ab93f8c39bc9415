#pragma once

#include <cstdint>
#include <functional>

#include "models/data/splits/set_aside.h"
#include "sim/base/time.h"

namespace starling {

/// A device's examples under data.local_test. Both lists keep the order that they had.
struct LocalSplit {
  ExampleIds train, test;
};

/// What the devices of one run hold out. No device trains on an example that any device holds out.
class LocalTest {
 public:
  LocalTest() = default;
  /// `dealt` gives all the examples of one of the `devices`.
  LocalTest(const Dataset& data, double share, std::uint64_t seed, int devices,
            const std::function<ExampleIds(DeviceId)>& dealt);

  LocalSplit split(ExampleIds own) const;
  /// All of the data's training examples that may be trained on, in order.
  ExampleIds trainable(const Dataset& data) const { return split(data.train.usable()).train; }

 private:
  Sides sides_;  ///< It is empty if nothing is held out.
};

}  // namespace starling
