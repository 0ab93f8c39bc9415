#pragma once

#include "experiments/results/manifest.h"
#include "experiments/results/output_folder.h"

namespace starling {

/// Of the tables and models that a run has written.
Extents measure_results(const OutputFolder& folder);

enum class ResultFiles : std::uint8_t { kTables, kAll };

/// Throws a DamagedResult that names the first of a finished run's files that is missing or cut.
void require_whole(const std::string& run_folder, const StoredManifest& manifest,
                   ResultFiles which);

}  // namespace starling
