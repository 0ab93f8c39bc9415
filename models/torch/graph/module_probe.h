#pragma once

#include <span>
#include "models/data/dataset.h"
#include "models/graph/export_archive.h"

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
    std::span<const double> weights;  ///< The tensors of names(), one after the other.
    std::vector<std::span<const double>> inputs;
    std::int64_t examples = 0;
    /// The gradient is of the sum of this output's numbers, the ith of which is times cos(i²).
    std::int64_t main_output = 0;
    bool is_training = false;
    bool is_tuned = false;
  };
  struct Results {
    std::vector<std::vector<double>> outputs;
    /// In training: the gradient of each parameter, and each buffer as the pass leaves it.
    std::vector<double> vector;
  };

  /// What cannot run, here or in a pass, is a std::invalid_argument.
  ModuleProbe(const ArchiveFiles& files, bool is_double);

  /// Of the tensors that each device has its own of.
  std::vector<std::string> names() const;
  /// Whether any node runs on the tuned kernels. Their dropout has no fixed draws.
  bool has_tuned_path(bool is_training) const;
  Results run(const Pass& pass) const;

 private:
  Layout layout_;
  bool is_double_;
};

}  // namespace starling
