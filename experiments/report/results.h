#pragma once

#include "experiments/results/output_folder.h"
#include "experiments/results/stored_study.h"

namespace starling {

/// The files at the top of a study's folder; see study_table_files() and report_files().
std::vector<std::string> study_files(bool with_contacts, bool with_report);

/// Writes a study's tables and notes, and its report if asked.
void write_results(OutputFolder& folder, const StoredStudy& study, bool with_report);

}  // namespace starling
