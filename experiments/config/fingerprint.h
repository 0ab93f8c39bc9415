#pragma once

#include "experiments/config/plan.h"

namespace starling {

/// Fills in the plug-ins that a plan's resolved config uses.
void note_plugins(Plan& plan, const Catalog& catalog);

/// A hash of all that decides the plan's results, if `stop` were its resolved stop section.
std::string fingerprint_of(const Plan& plan, const Node& stop);
/// The name of the run's folder.
std::string run_id(const Plan& plan, const std::string& fingerprint);

/// A hash of a resolved config and its input files alone. Unlike a fingerprint it can be worked out
/// for a stored run, and does not depend on the build of a plug-in or a reader.
std::string config_hash(const Node& resolved, const std::map<std::string, std::string>& inputs);

}  // namespace starling
