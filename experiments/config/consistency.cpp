#include "experiments/config/consistency.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// The devices of one strategy setting.
struct Cohort {
  const Chosen<Strategy>* strategy = nullptr;
  std::string setting;
  int devices = 0;
  std::set<int> sizes;
  bool sets_epochs = false;
};

Location where(const Plan& plan, const std::string& section, const std::string& key = "") {
  const Node& node = *plan.resolved.find(section);
  return (node.find(key) != nullptr ? *node.find(key) : node).where;
}

std::vector<Cohort> find_cohorts(Plan& plan) {
  std::vector<Cohort> cohorts;
  std::map<const Chosen<Strategy>*, std::size_t> cohort_of;
  for (DeviceId id = 0; id < plan.devices->count(); ++id) {
    const Chosen<Strategy>* strategy = &plan.devices->strategy(id);
    if (!cohort_of.contains(strategy)) {
      const std::string setting = to_flow_yaml(strategy->settings.resolved());
      cohort_of[strategy] = std::ranges::find(cohorts, setting, &Cohort::setting) - cohorts.begin();
      if (cohort_of[strategy] == cohorts.size()) cohorts.push_back({strategy, setting});
    }
    Cohort& cohort = cohorts[cohort_of[strategy]];
    ++cohort.devices;
    cohort.sizes.insert(plan.devices->size(id));
    cohort.sets_epochs = cohort.sets_epochs || plan.devices->train(id).epochs > 1;
    if (strategy->maker->make_server) plan.clients.push_back(id);
  }
  return cohorts;
}

void check_strategies(Plan& plan, const std::vector<Cohort>& cohorts) {
  const Cohort* federated = nullptr;
  for (const Cohort& cohort : cohorts) {
    const Strategy& strategy = *cohort.strategy->maker;
    const std::string& name = cohort.strategy->name();
    const Location& place = cohort.strategy->settings.resolved().where;
    if (std::ranges::count(plan.strategy_names, name) == 0) plan.strategy_names.push_back(name);
    if (strategy.check) {
      strategy.check(cohort.strategy->settings, {cohort.devices, &plan.problem.architecture});
    }
    if (cohort.sets_epochs && strategy.is_evaluated && !strategy.uses_epochs) {
      log_warning(place.say(name + " takes single steps, so train.epochs has no effect on it"));
    }
    if (cohort.sizes.size() > 1 && strategy.needs_equal_sizes) {
      log_warning(place.say(name + " devices decline peers whose size is not their own"));
    }
    if (!strategy.make_server) continue;
    if (cohort.sizes.size() > 1) {
      throw InputError(where(plan, "devices", "size"), name + " needs clients of one size");
    }
    if (federated != nullptr) {
      throw InputError(place, text("a run has one server, but its devices use both {} and {}",
                                   federated->setting, cohort.setting));
    }
    federated = &cohort;
  }
}

void check_goals(const Plan& plan) {
  const Dataset& data = *plan.problem.data;
  bool any = plan.has_server();
  for (DeviceId id = 0; id < plan.devices->count(); ++id) {
    if (!plan.is_evaluated(id)) continue;
    any = true;
    const auto is_tested = [&](Label label) { return !data.test.by_label[label].empty(); };
    if (std::ranges::any_of(plan.devices->setup(id).goal, is_tested)) continue;
    throw InputError(where(plan, "devices", "goal"),
                     text("device {} has no goal label with test examples to be scored on", id));
  }
  if (!any) log_warning("no device is evaluated, so the accuracy columns will be empty");
}

bool takes_time(const Plan& plan) {
  const auto limits = [](NodeCapacity node) {
    return std::isfinite(std::min(node.uplink, node.downlink));
  };
  if (plan.network.latency > 0 || std::isfinite(plan.network.bandwidth)) return true;
  if (plan.has_server() && limits(plan.server_capacity)) return true;
  for (DeviceId id = 0; id < plan.devices->count(); ++id) {
    if (plan.devices->step_time(id) > 0 || limits(plan.devices->capacity(id))) return true;
  }
  return false;
}

void check_ending(const Plan& plan, bool has_rounds) {
  if (!has_rounds) {
    const char* why = " has no effect: only a server or permanent links make rounds";
    if (plan.stop_rounds)
      log_warning(where(plan, "stop", "rounds").say(text("stop.rounds{}", why)));
    if (plan.evaluate_every_rounds) {
      log_warning(
          where(plan, "evaluate", "every_rounds").say(text("evaluate.every_rounds{}", why)));
    }
  } else if (!plan.stop_rounds && plan.stop_time == kNever) {
    throw InputError(where(plan, "stop"), "the run would never end; give stop.rounds or stop.time");
  } else if (!plan.stop_rounds && !takes_time(plan)) {
    throw InputError(where(plan, "stop"),
                     "rounds take no virtual time here, so the run would never end; give "
                     "stop.rounds, or a step_time, bandwidth or latency");
  }
  const bool evaluates =
      plan.evaluate_every != kNever || (has_rounds && plan.evaluate_every_rounds);
  if (plan.stop_accuracy && !evaluates) {
    throw InputError(where(plan, "stop", "accuracy"),
                     "stop.accuracy needs evaluate.every or evaluate.every_rounds");
  }
  constexpr std::int64_t kMaxEvaluations = 10'000'000;
  if (plan.stop_time != kNever && plan.stop_time / plan.evaluate_every > kMaxEvaluations) {
    throw InputError(
        where(plan, "evaluate", "every"),
        text("evaluate.every gives more than the limit of {} evaluations", kMaxEvaluations));
  }
}

}  // namespace

void settle_consistency(Plan& plan) {
  check_strategies(plan, find_cohorts(plan));
  check_goals(plan);

  const ContactSchedule schedule = plan.open_contacts();
  if (plan.stop_time == kNever) plan.stop_time = schedule.end;
  const Location contacts = where(plan, "contacts");
  const bool all_clients = std::ssize(plan.clients) == plan.devices->count();
  if (all_clients && schedule.next) {
    log_warning(contacts.say(plan.strategy_names.front() +
                             " clients always reach their server, so these contacts are not used"));
  } else if (plan.has_server() && !all_clients && !schedule.next) {
    log_warning(
        contacts.say("the hub is the server, so devices that are not its clients meet nobody"));
  }
  check_ending(plan, plan.has_server() || schedule.links);
}

}  // namespace starling
