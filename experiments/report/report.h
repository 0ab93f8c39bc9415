#pragma once

#include <future>
#include "experiments/report/page_parts.h"
#include "experiments/report/selection.h"
#include "experiments/results/study_notes.h"

namespace starling::reporting {

/// The files that write_report() may write.
std::vector<std::string> report_files();

/// Writes report.html, which needs no other file, and each of its figures in figures/.
void write_report(OutputFolder& folder, const StoredStudy& study, const Selection& selection,
                  const std::vector<Difference>& differences, const std::vector<Note>& notes,
                  std::future<std::string>& replays);
/// The part of the page that replays the runs' movement.
std::string replays_of(const Selection& selection);

}  // namespace starling::reporting
