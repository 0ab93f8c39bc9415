#include "experiments/config/consistency.h"

#include <algorithm>

#include "experiments/config/evaluation_plan.h"
#include "experiments/config/federation_plan.h"
#include "experiments/config/meeting_plan.h"
#include "experiments/config/run_length.h"
#include "experiments/config/strategy_checks.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

void check_pace(Plan& plan, const std::vector<Cohort>& cohorts, const ContactSchedule& schedule) {
  for (const Cohort& cohort : cohorts) {
    const Strategy& strategy = *cohort.strategy->maker;
    plan.world.has_broadcasts = plan.world.has_broadcasts || strategy.broadcasts;
    if (schedule.is_directed && !strategy.make_server && !strategy.takes_directed_links) {
      throw InputError(place_of(plan, "contacts"),
                       cohort.strategy->name() +
                           " needs links that work both ways; on one-way links, use push-sum");
    }
    if (strategy.pace == Pace::kContacts) continue;
    plan.world.pace = strategy.pace;
    const std::string& name = cohort.strategy->name();
    const auto differs = [&](const Cohort& other) {
      return other.strategy->name() != name || other.sizes != std::set{*cohort.sizes.begin()};
    };
    if (std::ranges::any_of(cohorts, differs))
      throw InputError(place_of(plan, "devices"),
                       name + " works on the whole graph, so all devices must use it, at one size");
    if (!schedule.links)
      throw InputError(place_of(plan, "contacts"),
                       name + " needs permanent links, such as ring, regular or edge-list");
    if (strategy.needs_fixed_graph && schedule.links_change)
      throw InputError(place_of(plan, "contacts", "fresh"),
                       name + " needs the same graph in every round");
  }
}

/// A star is the world of a server, so devices that train alone there stand in for its clients.
void give_rounds_to_lone_learners(Plan& plan, const std::vector<Cohort>& cohorts) {
  const auto trains_alone = [](const Cohort& cohort) {
    return cohort.strategy->maker->trains_alone;
  };
  if (plan.resolved.find("contacts")->find("kind")->is("star") &&
      std::ranges::all_of(cohorts, trains_alone))
    plan.world.pace = Pace::kRounds;
}

void check_pretraining(const Plan& plan) {
  if (!plan.world.pretraining) return;
  const auto available = std::ssize(plan.world.devices->trainable());
  if (plan.world.pretraining->examples.count <= available) return;
  throw InputError(
      place_of(plan, "model", "pretrain"),
      text("model.pretrain.examples is more than the {} that no device holds out", available));
}

void check_ending(const Plan& plan) {
  if (!plan.world.has_rounds() || plan.stop.rounds) return;
  if (plan.stop.time == kNever)
    throw InputError(place_of(plan, "stop"),
                     "the run would never end; give stop.rounds or stop.time");
  if (plan.world.stands_still()) {
    throw InputError(place_of(plan, "stop"),
                     "rounds take no virtual time here, so the run would never end; give "
                     "stop.rounds, or a step_time, bandwidth or latency");
  }
}

/// These would give a result that looks as if they had acted, so no sweep may share them either.
void require_time_for_what_needs_it(const Plan& plan, const std::vector<Cohort>& cohorts) {
  const WorldPlan& world = plan.world;
  constexpr const char* kStill =
      "has no effect, since nothing takes virtual time here; give devices.step_time";
  if (world.stands_still() && world.availability.open)
    throw InputError(place_of(plan, "availability"), text("availability {}", kStill));
  for (const Cohort& cohort : cohorts) {
    if (cohort.strategy->settings.has("deadline") && world.stands_still())
      cohort.strategy->settings.fail("deadline", kStill);
  }
  if (!world.devices->counts_energy() || world.has_timed_steps()) return;
  for (DeviceId id = 0; id < world.devices->count(); ++id) {
    if (world.devices->energy(id).computing_watts == 0) continue;
    throw InputError(
        place_of(plan, "devices", "compute_watts"),
        "compute_watts spends no energy, since steps take no time; give step_time or speed");
  }
}

}  // namespace

void settle_consistency(Plan& plan) {
  WorldPlan& world = plan.world;
  const std::vector<Cohort> cohorts = find_cohorts(plan);
  for (const Cohort& cohort : cohorts) check_strategy(plan, cohort);
  plan_federation(plan, cohorts);
  const ContactSchedule schedule = world.open_contacts(plan.problem.seed, plan.stop.time);
  world.has_timed_contacts = bool(schedule.next);
  world.has_links = bool(schedule.links);
  if (world.availability.open)
    world.availability.open(plan.problem.seed, world.devices->count(), *world.contacts);
  check_pace(plan, cohorts, schedule);
  give_rounds_to_lone_learners(plan, cohorts);
  check_reach(plan);
  check_pretraining(plan);
  choose_evaluated(plan, schedule);
  if (plan.stop.time == kNever) plan.stop.time = schedule.end;
  if (world.availability.limit_changes)
    world.availability.limit_changes(world.devices->count(), plan.stop.time);
  check_radio(plan, schedule);
  check_ending(plan);
  require_time_for_what_needs_it(plan, cohorts);
  settle_evaluation_times(plan);
  limit_run_length(plan);
}

}  // namespace starling
