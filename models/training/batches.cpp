#include "models/training/batches.h"

#include <algorithm>

namespace starling {

std::int64_t Batches::per_epoch(std::int64_t examples) const {
  if (examples == 0) return 0;
  if (size == kFullBatch || examples <= size) return 1;
  return (examples + (drops_last ? 0 : size - 1)) / size;
}

std::int64_t Batches::examples_seen(std::int64_t examples) const {
  const std::int64_t steps = per_epoch(examples);
  if (size == kFullBatch || examples <= size) return steps * count * examples;
  if (drops_last) return count * size;
  const auto before = [&](std::int64_t batch) {
    return (batch / steps * examples) + (batch % steps * size);
  };
  return repeats * (before(first + (count / repeats)) - before(first));
}

std::span<const ExampleId> BatchReader::at(std::int64_t step) {
  const std::int64_t per_epoch = batches_.per_epoch(std::ssize(*examples_));
  if (batches_.size == kFullBatch || std::ssize(*examples_) <= batches_.size) return *examples_;
  const std::int64_t batch = batches_.first + (step / batches_.repeats);
  if (batch / per_epoch != epoch_) {
    epoch_ = batch / per_epoch;
    shuffled_ = *examples_;
    Random(subkey(batches_.key, epoch_)).shuffle(shuffled_);
  }
  const auto batch_from = [&](std::int64_t start) {
    const std::span rest = std::span(shuffled_).subspan(std::min(start, std::ssize(shuffled_)));
    return rest.first(std::min(batches_.size, std::ssize(rest)));
  };
  upcoming_ = batch_from(((batch % per_epoch) + 1) * batches_.size);
  return batch_from(batch % per_epoch * batches_.size);
}

}  // namespace starling
