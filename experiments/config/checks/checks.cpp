#include "experiments/config/checks/checks.h"

#include <algorithm>
#include <cmath>

#include "devices/federation/round_parameters.h"
#include "experiments/config/plan/sections.h"
#include "models/backend/common/test_sample.h"
#include "sim/base/log.h"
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

void require_held_out_examples(const Plan& plan) {
  if (plan.evaluation.local_test == 0) return;
  for (DeviceId id = 0; id < plan.world.devices->count(); ++id) {
    if (!plan.world.devices->local_split(id).test.empty()) return;
  }
  throw InputError(place_of(plan, "data", "local_test"),
                   "data.local_test holds out no example of any device; raise it, or give devices "
                   "more examples");
}

/// The server's score would say nothing of the models that such clients use.
void require_personal_scores(const Plan& plan, DeviceId client) {
  const Chosen<Strategy>& strategy = plan.world.devices->strategy(client);
  if (!strategy.maker->is_personal && private_parameters_of(plan, client).empty()) return;
  const TaskMetrics& metrics = plan.evaluation.metrics;
  const auto refuse = [&](const std::string& cure) {
    throw InputError(strategy.settings.resolved().where,
                     text("{} gives each client a model of its own, {}", strategy.name(), cure));
  };
  if (!metrics.has_personal)
    refuse(
        "which is scored on examples that the client holds out; give data.local_test, such as "
        "0.25");
  if (!is_personal_score(metrics.main) &&
      plan.resolved.find("evaluate")->find("metric") == nullptr) {
    refuse(text("which {} does not score; give evaluate.metric: {}", metrics.main,
                metrics.personal_columns().front()));
  }
}

void require_test_examples(const Plan& plan, DeviceId device, const Labels& goal) {
  const auto has_none = [&](Label label) {
    return plan.problem.data->test.by_label[label].empty();
  };
  if (!std::ranges::all_of(goal, has_none)) return;
  throw InputError(place_of(plan, "devices", "goal"),
                   text("device {} has no goal label with test examples to be scored on", device));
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

void check_evaluation(const Plan& plan) {
  const EvaluationPlan& evaluation = plan.evaluation;
  if (const std::string fault = fault_of_scoring(plan.problem); !fault.empty())
    throw InputError(place_of(plan, "model"), fault);
  require_held_out_examples(plan);
  for (const DeviceId id : evaluation.evaluated) {
    if (!plan.world.is_server(id)) require_test_examples(plan, id, plan.world.devices->goal(id));
  }
  std::set<const Chosen<Strategy>*> checked;
  for (const Audience& audience : evaluation.audiences) {
    require_test_examples(plan, audience.devices.front(), audience.goal);
    for (const DeviceId id : audience.devices) {
      if (checked.insert(&plan.world.devices->strategy(id)).second)
        require_personal_scores(plan, id);
    }
  }
  if (*evaluation.measure_consensus && !has_comparable_models(plan))
    throw InputError(place_of(plan, "evaluate", "consensus"),
                     "evaluate.consensus needs devices of one size, and no server");
  if (evaluation.evaluated.empty() && !evaluation.metrics.has_personal)
    log_warning("no device is evaluated, so the accuracy columns will be empty");
}

}  // namespace starling
