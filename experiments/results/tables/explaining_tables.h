#pragma once

#include "experiments/config/plan/plan.h"
#include "experiments/results/output_folder.h"
#include "experiments/results/tables/csv.h"
#include "experiments/run/records.h"

// The tables that say why a run went as it did. docs/explaining.md describes them.

namespace starling {

Row contacts_header();
Row contact_row(const WorldPlan& world, const ContactRecord& side);

void write_outcomes(OutputFolder& folder, const Outcomes& outcomes);
void write_activity(OutputFolder& folder, const Plan& plan, const std::vector<Activity>& by_node);
void write_profiles(OutputFolder& folder, const Plan& plan);

}  // namespace starling
