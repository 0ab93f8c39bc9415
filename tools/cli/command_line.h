#pragma once

#include "experiments/catalog.h"
#include "models/problem.h"

namespace starling {

/// The whole program, given what configs may name and what computes. Returns the exit status.
int run_command_line(int argc, const char* const* argv, Catalog catalog, const Compute& compute);

}  // namespace starling
