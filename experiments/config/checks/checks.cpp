#include "experiments/config/checks/checks.h"

#include <algorithm>
#include <cmath>

#include "devices/federation/round_parameters.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void check_reach(const Plan& plan) {
  const WorldPlan& world = plan.world;
  const Node* reach = plan.resolved.find("server")->find("reach");
  constexpr const char* kMobileServer =
      "the strategies fl-server and fl-client have a server that must be met";
  if (reach != nullptr && reach->is("contacts"))
    throw InputError(reach->where,
                     text("server.reach cannot be contacts in this version; {}", kMobileServer));
  if (!world.has_server()) return;
  const Location contacts = place_of(plan, "contacts");
  if (world.has_timed_contacts && reach == nullptr && world.has_senders()) {
    throw InputError(
        contacts,
        text("the clients of {} would reach their server at all times, whatever these contacts. If "
             "that is meant, give server: {{reach: always}}; otherwise, {}",
             world.devices->strategy(world.federation.servers.front().like).name(), kMobileServer));
  }
  if (world.has_only_clients() || world.has_timed_contacts) return;
  throw InputError(
      contacts,
      world.has_links
          ? "both a server and permanent links would make rounds; give all devices the "
            "federated strategy, or none"
          : "the hub is the server, so devices that are not its clients would meet nobody; "
            "give timed contacts, such as random-pairs");
}

void check_radio(const Plan& plan, const ContactSchedule& schedule) {
  const WorldPlan& world = plan.world;
  if (!world.radio || world.has_only_clients()) return;
  const Location& where = plan.resolved.find("network")->find("radio")->where;
  if (!schedule.next) {
    throw InputError(where,
                     "network.radio is for timed contacts, but these links are permanent; give "
                     "them network.bandwidth");
  }
  const std::optional<double> range = world.contacts->range();
  if (range && world.radio->distance)
    throw InputError(where, "network.radio.distance is not used where devices have places");
  if (!range && !world.radio->distance) {
    throw InputError(where,
                     "these contacts do not say how far apart devices are, so give "
                     "network.radio.distance");
  }
  const double farthest = range ? *range : *world.radio->distance;
  if (farthest > world.radio->reach()) {
    throw InputError(where, text("{} is {}m, but this radio reaches only {}m",
                                 range ? "contacts.range" : "network.radio.distance", farthest,
                                 std::floor(10 * world.radio->reach()) / 10));
  }
}

void check_pace(const Plan& plan, const std::vector<Cohort>& cohorts,
                const ContactSchedule& schedule) {
  for (const Cohort& cohort : cohorts) {
    const Strategy& strategy = *cohort.strategy->maker;
    if (schedule.is_directed && !strategy.make_server &&
        !strategy.has(&GraphStrategy::takes_directed_links)) {
      throw InputError(place_of(plan, "contacts"),
                       cohort.strategy->name() +
                           " needs links that work both ways; on one-way links, use push-sum");
    }
    if (strategy.pace() == Pace::kContacts) continue;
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
    if (strategy.has(&GraphStrategy::needs_fixed_graph) && schedule.links_change)
      throw InputError(place_of(plan, "contacts", "fresh"),
                       name + " needs the same graph in every round");
  }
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
    const std::optional<RoundParameters> rounds = rounds_of(*cohort.strategy);
    if (rounds && rounds->deadline != kNever && world.stands_still())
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

void check_plan(const Plan& plan, const std::vector<Cohort>& cohorts,
                const ContactSchedule& schedule) {
  const WorldPlan& world = plan.world;
  for (const Cohort& cohort : cohorts) check_strategy(plan, cohort);
  // These two refuse what they could not play.
  if (world.availability.open)
    world.availability.open(plan.problem.seed, world.devices->count(), *world.contacts);
  if (world.availability.limit_changes)
    world.availability.limit_changes(world.devices->count(), plan.stop.time);
  check_pace(plan, cohorts, schedule);
  check_reach(plan);
  check_pretraining(plan);
  check_evaluation(plan);
  check_radio(plan, schedule);
  check_ending(plan);
  require_time_for_what_needs_it(plan, cohorts);
  limit_run_length(plan);
  check_privacy(plan, cohorts);
}

}  // namespace starling
