// Public API.
#pragma once

#include "models/ops/ops.h"

// A model's vector ends with its running statistics, such as BatchNorm's means and variances.
// Arithmetic on handles keeps them apart by itself, as Lineage describes. These are for a method
// that chooses where they come from. On a model without statistics they cost nothing.

namespace starling {

bool has_statistics(const Weights& numbers);

/// The trained part of `numbers`, with the statistics of `source`.
Weights with_statistics(const Weights& numbers, const Weights& source);
/// As a change that leaves the statistics where they are.
Weights without_statistics(const Weights& numbers);
/// One sum for the trained part, and another for the statistics.
Weights combine_apart(const std::vector<Term>& trained, const std::vector<Term>& statistics);
/// Multiplies a model or a change, which then counts in later sums as it did before.
Weights scale_trained(double factor, const Weights& numbers);

/// Numbers that are to replace the model `before`. If arithmetic has left them a change, they keep
/// its statistics.
Weights as_model(const Weights& numbers, const Weights& before);
/// How many gradients arithmetic has added on the way from one model to the other.
std::int64_t steps_by_hand(const Weights& model, const Weights& before);
/// Lifts variances that rounding has taken just below zero.
Weights floor_variances(const Weights& model);
/// The model plus `rate` times the change.
Weights add_change(const Weights& model, const Weights& change, double rate = 1);

/// Makes a gradient that was computed at `then` fit to be applied to `now`. Its entry for a
/// statistic is that statistic minus the batch's, so it must follow the statistic.
Weights refreshed(const Weights& gradient, const Weights& then, const Weights& now);

/// A sum in which the statistics have the same coefficients as the trained numbers, for a method
/// whose own arithmetic makes them averages. The result is taken to have the lineage given.
Weights combine_whole(const std::vector<Term>& terms, const Lineage& lineage);
/// The model with the statistics that it gives on these examples, averaged over their batches.
Weights with_measured_statistics(const Weights& model, const std::vector<Examples>& all,
                                 std::int64_t batch_size);

}  // namespace starling
