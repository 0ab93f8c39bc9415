#pragma once

#include <cstdint>

#include "models/ops/ops.h"
#include "models/spec/problem.h"

namespace starling {

/// As a count of examples, it stands for all of any minibatch.
inline constexpr std::int64_t kWholeMinibatch = std::numeric_limits<int>::max();

/// How many examples share one stream of random numbers for dropout and augmentation. It depends on
/// the model alone, so the draws are the same however a pass is sized. A pass never splits them.
std::int64_t examples_in_a_piece(const Layout& layout, const Loss& loss);

/// The fewest that a pass takes together. An objective may do anything with a minibatch, and so
/// gets all of it.
std::int64_t examples_at_once(const Layout& layout, const Loss& loss);

/// How many a compiled pass takes, where it is free to choose.
std::int64_t examples_in_the_cache(const Layout& layout, bool is_training = true);
std::int64_t examples_clipped_at_once(const Layout& layout);

/// What makes the whole model run device by device, if anything does.
std::optional<Work::Obstacle> obstacle_to_batching(const Layout& layout);

/// How many examples one score can cover. It is limited only where they must be held all at once.
std::int64_t most_examples_scored(const Layout& layout);
std::string why_too_many_to_score(const Layout& layout);

/// Says how many ops and examples go at once, so that a batch stays within runtime.batch_memory.
/// Costs are estimates, in numbers of the type that sums are done in.
class PassSizes {
 public:
  explicit PassSizes(const ComputeSettings& settings);

  /// How many ops fit in a batch if each works with this many numbers.
  std::size_t most_ops(std::int64_t numbers_each) const;
  /// How many models train in one pass, if none has over `length` examples in a minibatch.
  std::size_t most_trained(const Layout& layout, const Loss& loss, std::int64_t length) const;
  std::size_t most_evaluated(const Layout& layout, std::int64_t length) const;
  /// The examples of one pass in which each has a gradient of its own.
  std::size_t most_clipped(const Layout& layout, const Loss& loss) const;

  /// How many examples of each of `models` go through the layers at a time.
  std::int64_t training_chunk(const Layout& layout, const Loss& loss, std::int64_t models) const;
  std::int64_t evaluation_chunk(const Layout& layout, std::int64_t models) const;

 private:
  std::int64_t numbers_;
  bool fills_memory_;
  bool is_compiled_;
};

/// About how long one core takes for an op, by its FLOPs and its bytes. It serves to share out
/// work, and no result depends on it.
double guess_seconds(const Op& op, const Problem& problem);

}  // namespace starling
