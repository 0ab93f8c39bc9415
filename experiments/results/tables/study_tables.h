#pragma once

#include "experiments/config/plan/plan.h"
#include "experiments/results/comparison.h"
#include "experiments/results/output_folder.h"
#include "experiments/results/tables/csv.h"
#include "experiments/run/records.h"

namespace starling {

/// The columns that say which setting a row is about: its swept values and its strategy.
NamedCells setting_cells(std::vector<std::string> swept_keys, const Comparison& setting);

/// The files that write_study_tables() may write. Users often have a contacts.csv of their own, so
/// that counts only if a run has one.
std::vector<std::string> study_table_files(bool with_contacts);

/// Writes the CSVs at the top of the folder: the summary, the comparison, and the runs' own tables
/// joined, with the run and its swept values in front of each row.
void write_study_tables(OutputFolder& folder, const StoredStudy& study,
                        const std::vector<Comparison>& comparisons);

// The tables that say why a run went as it did. docs/explaining.md describes them.

Row contacts_header();
Row contact_row(const WorldPlan& world, const ContactRecord& side);

void write_outcomes(OutputFolder& folder, const Outcomes& outcomes);
void write_activity(OutputFolder& folder, const Plan& plan, const std::vector<Activity>& by_node);
void write_profiles(const std::string& path, const Plan& plan);

}  // namespace starling
