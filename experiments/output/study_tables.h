#pragma once

#include "experiments/output/comparison.h"
#include "experiments/output/output_folder.h"

namespace starling {

/// Writes the CSVs at the top of the folder: the summary, the comparison, and the runs' own tables
/// joined, with the run and its swept values in front of each row.
void write_study_tables(OutputFolder& folder, const StoredStudy& study,
                        const std::vector<Comparison>& comparisons);

}  // namespace starling
