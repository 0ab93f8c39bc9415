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
  bool pack_messages = false;      ///< Encode even those messages that cannot change by it.
  int terms_in_a_fold = 2;         ///< A mean is summed this many at a time.
  std::int64_t example_bytes = 0;  ///< On the wire, with its label.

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

Weights gradient(const Weights& model, const Examples& examples, const Batches& batch,
                 const Loss& loss);

/// The weights of a sub-model.
Weights extract(const Weights& model, const SubModel& cut);
/// A sub-model's numbers in their places in the whole, with zeros between.
Weights embed(const Weights& part, const SubModel& cut);
/// The same, with `rest` between.
Weights overwrite(const Weights& rest, const Weights& part, const SubModel& cut);
/// Ones in a sub-model's places, and zeros between.
Weights coverage(const ModelSpace& space, const SubModel& cut);
/// A model of a larger size that gives the same outputs.
Weights grow(const Weights& model, int size);

/// What the receiver has after `numbers` travel in `encoding`.
Weights transmit(const Weights& numbers, const Encoding& encoding, RandomKey key = 0);

struct Term {
  double coefficient = 0;
  Weights weights;
};

/// The terms' sum, added in order. They must be of one size.
Weights combine(const std::vector<Term>& terms);
Weights mean(const std::vector<Weights>& models);

inline Weights operator+(const Weights& a, const Weights& b) { return combine({{1, a}, {1, b}}); }
inline Weights operator-(const Weights& a, const Weights& b) { return combine({{1, a}, {-1, b}}); }
inline Weights operator*(double factor, const Weights& a) {
  return factor == 1 ? a : combine({{factor, a}});
}
/// Each of `a` over its match in `b`; 0 where that is 0.
Weights divide(const Weights& a, const Weights& b);
/// Adds Gaussian noise to the trained numbers. It is made of 24-bit draws, so it never exceeds 5.8
/// deviations.
Weights add_noise(const Weights& numbers, double deviation, RandomKey key);
/// The same from 53-bit draws in float64, whose tails reach 8.6 deviations.
Weights add_full_precision_noise(const Weights& numbers, double deviation, RandomKey key);

Examples shard(const ModelSpace& space, const ShardOp& which, std::int64_t count);
Examples join(const ModelSpace& space, const Examples& a, const Examples& b);

/// A handle to std::vector<Scores>; see EvaluateOp.
Value evaluate(const Weights& model, std::vector<Labels> label_sets, int user = -1);
// Handles to a std::vector<double> of one number.
Value mean_loss(const Weights& model, const Examples& examples);
Value squared_distance(const Weights& a, const Weights& b);

/// Waits for the numbers and copies them out. This is for observers: it takes no virtual time.
std::vector<double> read_numbers(const Weights& weights);

}  // namespace starling
