#pragma once

#include <set>

#include "experiments/config/plan.h"

namespace starling {

/// The devices of one strategy setting.
struct Cohort {
  const Chosen<Strategy>* strategy = nullptr;
  std::string setting;
  DeviceId first = kNobody;
  int devices = 0;
  std::set<int> sizes;
  const SharedChoices* choices = nullptr;
  bool only_sgd = true;
  bool scales_loss = false;
};

/// It also notes in the plan who has which strategy, and who is a client.
std::vector<Cohort> find_cohorts(Plan& plan);

/// The parameters that a device's strategy never sends. A std::invalid_argument says why it cannot
/// tell.
ParameterSet private_parameters_of(const Plan& plan, DeviceId id);

/// Where a key of the resolved config was written, or else its section.
Location place_of(const Plan& plan, const std::string& section, const std::string& key = "");

}  // namespace starling
