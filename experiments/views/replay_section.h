#pragma once

#include <string>
#include <utility>
#include <vector>

#include "experiments/results/stored_study.h"

namespace starling {

/// The report's replay of some of these runs, each with its name, as HTML that has its own heading,
/// style and script. It is empty if no run has moving devices.
std::string replay_section(const std::vector<std::pair<std::string, const StoredRun*>>& runs);

}  // namespace starling
