#pragma once

#include <span>
#include <vector>

#include "models/ops/ops.h"

namespace starling {

/// The examples of one pass, for each of several models. They need not be equally many.
using ExamplesPerModel = std::vector<std::span<const ExampleId>>;

/// The most examples that any one of the models has.
std::size_t longest(const ExamplesPerModel& examples);

/// Of the draws for dropout and augmentation, in the `step`th batch of a stretch.
inline std::int64_t key_of_step(const Batches& batches, std::int64_t step) {
  // The index is negative, since the key's other children shuffle the epochs.
  return static_cast<std::int64_t>(
      subkey(batches.key, -1 - batches.first - (step / batches.repeats)));
}

/// What one training pass takes for each of several models of one size.
struct MinibatchPerModel {
  int size = 0;
  ExamplesPerModel examples;
  /// They may differ in `l2`, `flip_labels`, `only_labels` and an objective's numbers.
  std::vector<Loss> losses;
  std::vector<std::int64_t> keys;       ///< For dropout and augmentation.
  std::span<const ExampleId> upcoming;  ///< What the first model will likely read next.
};

/// The minibatches of several models, step by step. Add the models with the most steps first: then
/// those that still train are always the first few, and one that has finished costs nothing.
class MinibatchSchedule {
 public:
  /// `examples` must outlive it.
  void add(const GradientOp& op, const ExampleIds& examples);

  std::int64_t steps() const { return streams_.front().count; }
  /// For the models that take this step. It is valid until the next call, whose step must be later.
  const MinibatchPerModel& at(std::int64_t step);

 private:
  MinibatchPerModel current_;
  std::vector<BatchReader> readers_;
  std::vector<Batches> streams_;
};

}  // namespace starling
