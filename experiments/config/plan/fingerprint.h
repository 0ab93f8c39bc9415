#pragma once

#include "experiments/config/plan/plan.h"

namespace starling {

/// The revision of what results mean. Raise it with any change after which a config gives numbers
/// that must not be averaged with its earlier ones, and say in CHANGELOG.md what to run again.
/// Results that name no revision are of the first.
inline constexpr int kResultsRevision = 3;

/// The plan's own, with the plug-ins that it uses and its fingerprint filled in.
Provenance provenance_of(const Plan& plan, const Catalog& catalog);

/// A hash of all that decides the plan's results, if `stop` were its resolved stop section.
std::string fingerprint_of(const Plan& plan, const Node& stop);
/// The name of the run's folder.
std::string run_id(const Plan& plan, const std::string& fingerprint);

/// The part of a resolved config that decides the results. Files count by their content, so that
/// it is the same in any folder, but the data's paths are left out.
Node decisive_config(Node config, const std::map<std::string, std::string>& inputs);

}  // namespace starling
