#pragma once

#include "experiments/output/comparison.h"
#include "experiments/output/output_folder.h"

namespace starling {

/// Writes report.html, which needs no other file, and each of its figures in figures/.
void write_report(OutputFolder& folder, const StoredStudy& study,
                  const std::vector<Comparison>& comparisons);

}  // namespace starling
