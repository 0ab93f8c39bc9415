#include "models/backend/common/minibatches.h"

#include <algorithm>

namespace starling {

std::size_t longest(const ExamplesPerModel& examples) {
  return std::ranges::max(examples, {}, &std::span<const ExampleId>::size).size();
}

void MinibatchSchedule::add(const GradientOp& op, const ExampleIds& examples) {
  current_.size = op.size;
  current_.losses.push_back(op.loss);
  readers_.emplace_back(examples, op.batches);
  streams_.push_back(op.batches);
}

const MinibatchPerModel& MinibatchSchedule::at(std::int64_t step) {
  current_.examples.clear();
  current_.keys.clear();
  for (std::size_t model = 0; model < streams_.size() && step < streams_[model].count; ++model) {
    current_.examples.push_back(readers_[model].at(step));
    current_.keys.push_back(key_of_step(streams_[model], step));
  }
  current_.upcoming = readers_.front().upcoming();
  current_.losses.resize(current_.examples.size());
  return current_;
}

}  // namespace starling
