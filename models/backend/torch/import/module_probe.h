#pragma once

#include <span>
#include "models/data/dataset.h"
#include "models/program/export_archive.h"

// What the Python package needs to hold a module against its graph. It has no LibTorch in it.

namespace starling {

/// A few training examples, one after the other, as a model would get them.
struct TrialRows {
  std::vector<double> features, targets;
};

TrialRows trial_rows(const Dataset& data);

/// Single passes through an exported module, with PassOptions::has_fixed_draws.
class ModuleProbe {
 public:
  struct Pass {
    /// The tensors of names(), one after the other, as doubles or floats. Training replaces each
    /// parameter by its gradient, and each buffer by what the pass leaves in it.
    std::span<std::byte> vector;
    std::vector<std::span<const double>> inputs;
    std::int64_t examples = 0;
    /// The gradient is of the sum of this output's numbers, the ith of which is times cos(i²).
    std::int64_t main_output = 0;
    bool is_training = false;
    bool is_compiled = false;  ///< If it can be.
  };

  /// What cannot run, here or in a pass, is a std::invalid_argument.
  ModuleProbe(const ArchiveFiles& files, bool is_double);

  /// Of the tensors that each device has its own of.
  std::vector<std::string> names() const;
  /// Gives the outputs.
  std::vector<std::vector<double>> run(const Pass& pass) const;

 private:
  Layout layout_;
  bool is_double_;
};

}  // namespace starling
