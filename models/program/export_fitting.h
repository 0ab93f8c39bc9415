#pragma once

#include "models/data/dataset.h"
#include "models/program/export_archive.h"

// These hold an exported program against the data and the task. Where it does not fit, they throw a
// std::invalid_argument that says what to change.

namespace starling {

/// The program's inputs, with any dynamic axes sized by the data.
std::vector<GraphInput> fit_inputs(const ExportedProgram& exported, const Dataset& data);

/// Leaves the program only the outputs that the task reads: its logits or its predictions, or else
/// its loss and then its metrics, whose names this gives.
std::vector<std::string> choose_outputs(ExportedProgram& exported, const Dataset& data);
/// Checks the sizes of one of those, for so many examples.
void check_output(const Sizes& sizes, std::int64_t examples, const Dataset& data);

/// A graph with a fixed batch size passes only if none of its ops can have that size built in.
void require_any_batch_size(const ExportedProgram& exported);

/// If the program was exported in evaluation mode, sets its flags as model.train() would have, but
/// for batch norms whose parameters are frozen. Otherwise each flag is as its author wanted it.
void switch_to_training(Program& program, const std::set<std::string>& frozen,
                        const std::string& path);

}  // namespace starling
