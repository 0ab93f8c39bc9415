#include "models/data/partitions/local_test.h"

#include <algorithm>

#include "models/data/splits/set_aside.h"
#include "sim/base/random.h"

namespace starling {

LocalTest::LocalTest(const Dataset& data, double share, std::uint64_t seed, int devices,
                     const std::function<ExampleIds(DeviceId)>& dealt) {
  if (share == 0) return;
  sides_ = data.set_aside->local_test;
  if (!sides_.empty()) return;
  const Kinship& kin = data.set_aside->kin;
  const RandomKey key = random_key(seed, "local test");
  HoldOut held(kin, share);
  const auto draw = [&](ExampleIds examples) {
    std::ranges::sort(examples, {},
                      [&](ExampleId example) { return subkey(key, kin.first_copy[example]); });
    held.draw(examples);
    return std::ssize(examples);
  };
  // Once examples have been dealt several times over, few are left to decide, and a crowd need not
  // be asked device by device.
  std::int64_t left_to_ask = 4 * data.train.size();
  DeviceId next = 0;
  while (next < devices && left_to_ask > 0) left_to_ask -= draw(dealt(next++));
  if (next < devices) draw(held.undecided(data.train.usable()));
  sides_ = held.sides();
}

LocalSplit LocalTest::split(ExampleIds own) const {
  if (sides_.empty()) return {.train = std::move(own)};
  return {on_side(sides_, Side::kTrain, own), on_side(sides_, Side::kHeldOut, own)};
}

}  // namespace starling
