#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "models/op_fields.h"
#include "sim/graph/graph.h"

// The mathematics that strategies use, on handles. Each call only adds an op to the graph.

namespace starling {

/// What all of a run's handles share.
struct ModelSpace {
  Graph* graph = nullptr;
  const Architecture* architecture = nullptr;
  int number_bits = 32;
  bool pack_messages = false;  ///< Encode even those messages that cannot change by it.

  std::int64_t bytes(int size) const { return architecture->at(size).count * number_bits / 8; }
};

/// One number for each parameter of a model of some size: its weights, a gradient, or a change.
struct Weights {
  Value value;
  int size = 0;
  const ModelSpace* space = nullptr;

  std::int64_t count() const { return space->architecture->at(size).count; }
};

/// Training examples.
struct Examples {
  Value value;
  std::int64_t count = 0;
};

/// Adds an op with one output, which is weights of `size`.
Weights weights_op(const ModelSpace& space, int size, OpCode code, OpArguments arguments,
                   const std::vector<Value>& inputs);

Weights gradient(const Weights& model, const Examples& examples, const Batches& batch, double l2);

/// The weights of a sub-model.
Weights extract(const Weights& model, const SubModel& cut);
/// A sub-model's numbers in their places in the whole, with zeros between.
Weights embed(const Weights& part, const SubModel& cut);

/// What the receiver has after `numbers` travel in `encoding`.
Weights transmit(const Weights& numbers, const Encoding& encoding);

struct Term {
  double coefficient = 0;
  Weights weights;
};

/// The terms' sum, added in order. They must be of one size.
Weights combine(const std::vector<Term>& terms);
Weights mean(const std::vector<Weights>& models);

/// A weighted mean that takes its models one by one, so that they need not all be in memory.
class RunningMean {
 public:
  void add(const Weights& model, double weight = 1);
  /// Empty if nothing with any weight was added.
  const std::optional<Weights>& value() const { return mean_; }

 private:
  std::optional<Weights> mean_;
  double total_weight_ = 0;
};

/// A handle to std::vector<Scores>, one for each set of labels.
Value evaluate(const Weights& model, std::vector<Labels> label_sets);

/// Waits for the numbers and copies them out. This is for observers: it takes no virtual time.
std::vector<double> read_numbers(const Weights& weights);

}  // namespace starling
