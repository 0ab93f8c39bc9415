#include "models/training/batches.h"

#include <algorithm>

namespace starling {

std::int64_t Batches::per_epoch(std::int64_t examples) const {
  if (examples == 0) return 0;
  return size == kFullBatch ? 1 : (examples + size - 1) / size;
}

std::int64_t Batches::examples_seen(std::int64_t examples) const {
  const std::int64_t steps = per_epoch(examples);
  if (steps <= 1) return steps * count * examples;
  const auto before = [&](std::int64_t batch) {
    return (batch / steps * examples) + (batch % steps * size);
  };
  return repeats * (before(first + (count / repeats)) - before(first));
}

std::span<const ExampleId> BatchReader::at(std::int64_t step) {
  const std::int64_t per_epoch = batches_.per_epoch(std::ssize(*examples_));
  if (per_epoch <= 1) return *examples_;
  const std::int64_t batch = batches_.first + (step / batches_.repeats);
  if (batch / per_epoch != epoch_) {
    epoch_ = batch / per_epoch;
    shuffled_ = *examples_;
    Random(subkey(batches_.key, epoch_)).shuffle(shuffled_);
  }
  const std::int64_t start = batch % per_epoch * batches_.size;
  return std::span(shuffled_).subspan(start,
                                      std::min(batches_.size, std::ssize(shuffled_) - start));
}

}  // namespace starling
