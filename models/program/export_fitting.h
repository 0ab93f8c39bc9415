#pragma once

#include <set>
#include <string>
#include <vector>

#include "models/data/dataset.h"
#include "models/program/export_archive.h"
#include "models/spec/layout.h"
#include "models/spec/model_graph.h"
#include "sim/settings/settings.h"

// These hold an exported program against the data and the task. Where it does not fit, they throw a
// std::invalid_argument that says what to change.

namespace starling {

/// The program's inputs, with any dynamic axes sized by the data.
std::vector<GraphInput> fit_inputs(ExportedProgram& exported, const Dataset& data);

/// Leaves the program only the outputs that the task reads: its logits or its predictions, or else
/// its loss and then its metrics, whose names this gives.
std::vector<std::string> choose_outputs(ExportedProgram& exported, const Dataset& data);
/// Checks the sizes of one of those, for so many examples of `window` tokens each.
void check_output(const Sizes& sizes, std::int64_t examples, std::int64_t window,
                  const Dataset& data);

/// A graph with a fixed batch size passes only if none of its ops can have that size built in.
void require_any_batch_size(const ExportedProgram& exported);

/// If the program was exported in evaluation mode, sets its flags as model.train() would have, but
/// for batch norms whose parameters are frozen. Otherwise each flag is as its author wanted it.
void switch_to_training(Program& program, const std::set<std::string>& frozen,
                        const std::string& path);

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
