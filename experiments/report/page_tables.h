#pragma once

#include "experiments/report/differences.h"
#include "experiments/report/selection.h"
#include "experiments/results/study_notes.h"

// The report's tables, as HTML. Each has only the settings of the selection.

namespace starling::reporting {

std::string settings_table(const Selection& selection);
/// With its heading. It is empty if there is no note on the selection's runs.
std::string notes_list(const Selection& selection, const std::vector<Note>& notes);
/// With its heading. It is empty if no two of the settings are compared.
std::string differences_table(const Selection& selection,
                              const std::vector<Difference>& differences);
std::string runs_table(const Selection& selection, const std::vector<std::string>& swept_keys);

}  // namespace starling::reporting
