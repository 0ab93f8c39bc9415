#pragma once

#include "experiments/config/plan.h"
#include "experiments/output/manifest.h"

namespace starling {

/// Throws an InputError that says what changed if `folder` has runs, and none is one of `index`'s.
/// `first` is the plan of its first run.
void check_same_study(const std::string& folder, const StudyIndex& index, const Plan& first);

/// Whether the run's folder holds all that is wanted of it; see contents_of().
bool is_done(const std::string& run_folder, const std::string& contents, bool dry_run);

}  // namespace starling
