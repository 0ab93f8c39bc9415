#pragma once

#include "models/spec/problem.h"

namespace starling {

/// The test examples that are scored: all of them, or the sample that `evaluate.examples` or
/// `evaluate.per_label` asks for. The draw is the same for every seed and strategy.
class TestSample {
 public:
  /// The problem must outlive it.
  explicit TestSample(const Problem& problem);

  /// Those with these labels, in the data's order. A `user` below 0 means the pooled test.
  ExampleIds examples(const Labels& labels, int user) const;
  /// At least as many as examples() gives, without finding them.
  std::int64_t most_examples(const Labels& labels, int user) const;

 private:
  std::vector<ExampleIds> drawn_from(std::vector<ExampleIds> by_label) const;

  const Problem* problem_;
  std::vector<ExampleIds> pooled_;  ///< By label.
};

/// Why the model cannot be scored on the problem's test or validation examples. It is empty if it
/// can.
std::string fault_of_scoring(const Problem& problem);

}  // namespace starling
