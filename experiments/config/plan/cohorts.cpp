#include "experiments/config/plan/cohorts.h"

#include <algorithm>

namespace starling {

std::vector<Cohort> find_cohorts(const Plan& plan) {
  std::vector<Cohort> cohorts;
  std::map<const Chosen<Strategy>*, std::size_t> cohort_of;
  for (DeviceId id = 0; id < plan.world.devices->count(); ++id) {
    const Chosen<Strategy>* strategy = &plan.world.devices->strategy(id);
    if (!cohort_of.contains(strategy)) {
      const std::string setting = to_flow_yaml(strategy->settings.resolved());
      cohort_of[strategy] = std::ranges::find(cohorts, setting, &Cohort::setting) - cohorts.begin();
      if (cohort_of[strategy] == cohorts.size()) cohorts.push_back({strategy, setting, id});
    }
    Cohort& cohort = cohorts[cohort_of[strategy]];
    ++cohort.devices;
    const UpdateRule& rule = plan.world.devices->train(id).rule;
    cohort.choices = &plan.world.devices->choices(id);
    cohort.only_sgd = cohort.only_sgd && rule.kind == UpdateRule::Kind::kSgd;
    cohort.scales_loss = cohort.scales_loss || rule.precision == UpdateRule::Precision::kMixed;
    cohort.trains.insert(&plan.world.devices->train(id));
    cohort.sizes.insert(plan.world.devices->size(id));
  }
  return cohorts;
}

ParameterSet private_parameters_of(const Plan& plan, DeviceId id) {
  const Chosen<Strategy>& strategy = plan.world.devices->strategy(id);
  if (!strategy.maker->private_parameters) return {};
  try {
    return strategy.maker->private_parameters(
        strategy.settings, plan.problem.architecture.at(plan.world.devices->size(id)));
  } catch (const std::invalid_argument& error) {
    throw InputError(strategy.settings.resolved().where,
                     strategy.name() + " keeps some parameters private, but " + error.what());
  }
}

Location place_of(const Plan& plan, const std::string& section, const std::string& key) {
  const Node& node = *plan.resolved.find(section);
  return (node.find(key) != nullptr ? *node.find(key) : node).where;
}

}  // namespace starling
