#pragma once

#include "experiments/config/plan/plan.h"
#include "experiments/results/output_folder.h"

namespace starling {

/// Whether some table of some study has a column of this name that no module fills.
bool is_starlings_column(const std::string& name);

/// Throws an InputError if the plan's module gives such a name to a score.
void check_score_names(const Plan& plan);

/// Throws a std::logic_error if a table in the run's folder has a column that is neither
/// Starling's nor a score of the plan. So a new column fails its first test until it is listed.
void require_listed_columns(const OutputFolder& folder, const Plan& plan);

}  // namespace starling
