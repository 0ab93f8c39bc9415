#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "models/data/dataset.h"
#include "sim/base/random.h"

namespace starling {

inline constexpr std::int64_t kFullBatch = 0;

/// A stretch of a device's endless stream of batches. The stream reshuffles the examples for every
/// epoch and keeps a short last batch.
struct Batches {
  RandomKey key = 0;
  std::int64_t size = kFullBatch;
  std::int64_t first = 0;
  std::int64_t count = 1;    ///< Of steps.
  std::int64_t repeats = 1;  ///< So many steps in a row take the same batch. It divides `count`.
  bool drops_last = false;   ///< A short last batch is left out, unless it is the only one.

  std::int64_t per_epoch(std::int64_t examples) const;
  /// How many examples the stretch goes through, repeats included.
  std::int64_t examples_seen(std::int64_t examples) const;
  /// The one step at that place in the stretch.
  Batches step(std::int64_t place) const {
    return {key, size, first + (place / repeats), 1, 1, drops_last};
  }
};

/// Finds the examples of each batch. `examples` must outlive it and must not be empty.
class BatchReader {
 public:
  BatchReader(const ExampleIds& examples, const Batches& batches)
      : examples_(&examples), batches_(batches) {}

  /// The `step`th batch of the stretch; valid until the next call.
  std::span<const ExampleId> at(std::int64_t step);
  /// The batch after the last one that was given, if it is of the same epoch.
  std::span<const ExampleId> upcoming() const { return upcoming_; }

 private:
  const ExampleIds* examples_;
  Batches batches_;
  std::int64_t epoch_ = -1;
  ExampleIds shuffled_;
  std::span<const ExampleId> upcoming_;
};

}  // namespace starling
