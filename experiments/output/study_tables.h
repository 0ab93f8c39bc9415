#pragma once

#include <string>
#include <vector>

#include "experiments/output/finished_run.h"
#include "experiments/output/output_folder.h"

namespace starling {

/// Writes the CSVs at the top of the folder: the summary, the comparison, and the runs' own tables
/// joined, with the run and its swept values in front of each row.
void write_study_tables(OutputFolder& folder, const std::vector<std::string>& swept_keys,
                        const std::vector<FinishedRun>& runs);

}  // namespace starling
