#pragma once

#include <set>

#include "experiments/config/plan/plan.h"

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
  std::set<const TrainSettings*> trains;
};

std::vector<Cohort> find_cohorts(const Plan& plan);

/// The parameters that a device's strategy never sends.
ParameterSet private_parameters_of(const Plan& plan, DeviceId id);

/// Where a key of the resolved config was written, or else its section.
Location place_of(const Plan& plan, const std::string& section, const std::string& key = "");

}  // namespace starling
