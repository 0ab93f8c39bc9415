#pragma once

#include "experiments/catalog.h"
#include "models/spec/problem.h"

namespace starling {

/// Adds the names that a Python file declares.
using PythonLoader = std::function<void(const std::string& path, Catalog& catalog)>;

/// The whole program, given what configs may name and what computes. Returns the exit status.
int run_command_line(int argc, const char* const* argv, Catalog catalog, const Compute& compute,
                     const PythonLoader& load_python = {});

}  // namespace starling
