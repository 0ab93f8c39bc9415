#pragma once

#include <set>
#include <string>
#include <vector>

#include "models/spec/layout.h"
#include "models/spec/model_graph.h"
#include "sim/settings/settings.h"

namespace starling {

/// Those of `names` that a model's `freeze` matches. A pattern that matches none is an InputError.
std::set<std::string> names_to_freeze(const Settings& model, const std::vector<std::string>& names);

/// A batch norm with a frozen statistic then uses its running statistics in training too, and both
/// are added to `frozen`.
void freeze_batch_norms(Program& training, std::set<std::string>& frozen);

/// A built-in model without the tensors that `model.freeze` matches in its vector. `start` is the
/// whole initial vector, and `number_bits` the width in which the frozen ones are kept.
Layout frozen_layout(const Layout& whole, const Settings& model, const std::vector<double>& start,
                     int number_bits);

}  // namespace starling
