#pragma once

#include "models/data/dataset.h"
#include "models/program/export_archive.h"

namespace starling {

/// Has a program that takes the data's named columns take one row of them all, as other models do.
/// Its last axis is trimmed if the columns are sequences with a mask, and the program takes any
/// length. Inputs that do not match the columns are a std::invalid_argument.
void join_named_inputs(ExportedProgram& exported, const Dataset& data);

/// Marks the dense layer that gives the logits for each place of a sequence, if only copies follow
/// it in both programs.
void mark_head(ModelGraph& graph);

}  // namespace starling
