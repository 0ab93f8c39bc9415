// Public API.
#pragma once

#include "models/ops.h"

// A model's vector ends with its running statistics, such as BatchNorm's means and variances. They
// are measurements, so they may only be averaged. A rate, a momentum or a stale change that suits
// the trained weights can push a variance below zero. These ops keep the two parts apart. On a
// model without statistics they cost no more than the plain ones.

namespace starling {

bool has_statistics(const Weights& numbers);

/// The trained part of `numbers`, with the statistics of `source`.
Weights with_statistics(const Weights& numbers, const Weights& source);
/// With zeros for the statistics.
Weights without_statistics(const Weights& numbers);
/// One sum for the trained part, and another for the statistics.
Weights combine_apart(const std::vector<Term>& trained, const std::vector<Term>& statistics);
/// Multiplies only the trained part.
Weights scale_trained(double factor, const Weights& numbers);

/// Lifts variances that rounding has taken just below zero.
Weights floor_variances(const Weights& model);
/// The trained part moves by `rate` times the change, and the statistics by the change itself.
Weights add_change(const Weights& model, const Weights& change, double rate = 1);

/// Makes a gradient that was computed at `then` fit to be applied to `now`. Its entry for a
/// statistic is that statistic minus the batch's, so it must follow the statistic.
Weights refreshed(const Weights& gradient, const Weights& then, const Weights& now);

/// The model with the statistics that it gives on these examples, averaged over their batches.
Weights with_measured_statistics(const Weights& model, const std::vector<Examples>& all,
                                 std::int64_t batch_size);

}  // namespace starling
