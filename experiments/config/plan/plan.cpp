#include "experiments/config/plan/plan.h"

#include <filesystem>
#include <utility>

#include "devices/messaging/message_kind.h"
#include "experiments/config/checks/checks.h"
#include "experiments/config/devices/device_table.h"
#include "experiments/config/plan/fingerprint.h"
#include "experiments/config/plan/idle_keys.h"
#include "experiments/config/plan/sections.h"
#include "experiments/config/schemas.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// A server has the examples of its clients if it pools them, and otherwise those of data.server.
std::function<ExampleIds(DeviceId)> examples_by_node(const WorldPlan& world, const Dataset& data) {
  std::map<DeviceId, std::vector<DeviceId>> pooled_from;
  for (DeviceId id = world.devices->count(); id < world.nodes(); ++id) {
    const ServerPlan& server = world.server(id);
    const bool pools =
        world.devices->strategy(server.like).maker->has(&ServerLoopStrategy::pools_data);
    pooled_from[id] = pools ? server.clients : std::vector<DeviceId>();
  }
  return [devices = world.devices, pooled_from, &data](DeviceId id) {
    if (id == kNobody) return devices->trainable();
    if (id < devices->count()) return devices->examples(id);
    if (pooled_from.at(id).empty() && data.sets.contains(kServerSet))
      return data.sets.at(kServerSet);
    ExampleIds pooled;
    for (const DeviceId client : pooled_from.at(id)) {
      if (client < devices->count())
        std::ranges::copy(devices->examples(client), std::back_inserter(pooled));
    }
    return pooled;
  };
}

void note_strategies(WorldPlan& world) {
  for (DeviceId id = 0; id < world.devices->count(); ++id) {
    const Chosen<Strategy>& strategy = world.devices->strategy(id);
    if (++world.devices_by_strategy[strategy.name()] == 1)
      world.strategy_names.push_back(strategy.name());
    if (strategy.maker->make_server) world.federation.clients.push_back(id);
  }
}

void settle_pace(Plan& plan, const std::vector<Cohort>& cohorts) {
  bool all_train_alone = true;
  for (const Cohort& cohort : cohorts) {
    const Strategy& strategy = *cohort.strategy->maker;
    plan.world.has_broadcasts =
        plan.world.has_broadcasts || strategy.has(&ContactStrategy::broadcasts);
    if (strategy.pace() != Pace::kContacts) plan.world.pace = strategy.pace();
    all_train_alone = all_train_alone && strategy.has(&ContactStrategy::trains_alone);
  }
  // A star is the world of a server, so devices that train alone there stand in for its clients.
  if (all_train_alone && plan.resolved.find("contacts")->find("kind")->is("star"))
    plan.world.pace = Pace::kRounds;
}

/// Fills in all that follows from several sections of the config, and gives the run's contacts.
ContactSchedule complete(Plan& plan, const std::vector<Cohort>& cohorts) {
  WorldPlan& world = plan.world;
  plan_federation(plan, cohorts);
  ContactSchedule schedule = world.open_contacts(plan.problem.seed, plan.stop.time);
  world.has_timed_contacts = bool(schedule.next);
  world.has_links = bool(schedule.links);
  settle_pace(plan, cohorts);
  choose_evaluated(plan, schedule);
  if (plan.stop.time == kNever) plan.stop.time = schedule.end;
  settle_evaluation_times(plan);
  settle_privacy(plan);
  plan.problem.examples_of = examples_by_node(world, *plan.problem.data);
  plan.problem.local_test_of = [devices = world.devices](DeviceId id) {
    return devices->local_split(id).test;
  };
  set_aside_idle_keys(plan);
  return schedule;
}

}  // namespace

Plan Planner::plan(const Node& config) {
  require_distinct_message_kinds();
  Plan plan = parse(config);
  const std::vector<Cohort> cohorts = find_cohorts(plan);
  for (const Cohort& cohort : cohorts) check_parameters(plan, cohort);
  const ContactSchedule schedule = complete(plan, cohorts);
  check_plan(plan, cohorts, schedule);
  if (if_idle_ == IfIdle::kRefuse) {
    SharedKeys keys;
    keys.add(plan);
    keys.require_each_to_act();
  }
  plan.provenance = provenance_of(plan, *catalog_);
  return plan;
}

Plan Planner::parse(const Node& config) {
  Settings top(config, top_schema(), "");
  if (!top.has("name")) {
    top.resolve("name", Node::string(std::filesystem::path(config.where.source).stem().string()));
  }
  Plan plan{.name = top.text("name")};
  plan.problem.seed = top.integer("seed");
  // What needs no file comes first, so that a typing slip shows before any download.
  read_network(top, *catalog_, plan);
  read_schedule(top, plan);
  read_runtime(top, plan);
  read_privacy(top, plan);
  if (top.has("strategy")) {
    Node given = top.node("strategy");
    if (if_idle_ == IfIdle::kSetAside)
      set_aside_keys_of_other_strategies(given, catalog_->strategies, plan);
    Chosen<Strategy> strategy = catalog_->strategies.choose(given, "strategy");
    read_shared_choices(strategy, *catalog_, plan.world.privacy);
    top.resolve("strategy", strategy.settings.resolved());
  }
  Settings train(top.node("train"), train_schema(), "train");
  read_train(train, catalog_->optimizers, catalog_->schedules, catalog_->losses);

  try {
    read_contacts(top, plan);
    read_problem(top, plan);
  } catch (const std::bad_alloc&) {
    throw InputError({config.where.source}, "its input files do not fit in memory");
  }
  read_devices(top, plan);
  read_faults(top, plan);
  read_label_groups(top, plan);
  read_metrics(top, plan);
  fit_runtime_to_data(top, plan);
  top.resolve("train", train.resolved());
  plan.resolved = top.resolved();
  note_strategies(plan.world);
  return plan;
}

void Planner::read_contacts(Settings& top, Plan& plan) {
  auto chosen = catalog_->contacts.choose(top.node("contacts"), "contacts");
  read_meeting_rules(chosen.settings, plan.world);
  top.resolve("contacts", chosen.settings.resolved());
  const auto& contacts = contacts_.get(to_flow_yaml(chosen.settings.resolved()),
                                       [&] { return (*chosen.maker)(chosen.settings); });
  plan.world.contacts = contacts;
  plan.provenance.inputs.merge(contacts->inputs());

  if (top.has("availability")) {
    const auto churn = catalog_->availability.choose(top.node("availability"), "availability");
    top.resolve("availability", churn.settings.resolved());
    plan.world.availability = (*churn.maker)(churn.settings);
    plan.world.crash_chance = churn.settings.number("crash");
    plan.provenance.inputs.merge(plan.world.availability.inputs);
  }
}

void Planner::read_devices(Settings& top, Plan& plan) {
  std::map<std::string, int> sizes{
      {to_flow_yaml(top.node("model")), plan.problem.architecture.largest_size()}};
  const auto devices = std::make_shared<DeviceTable>(
      top.node("devices"),
      DeviceTable::Surroundings{
          .catalog = catalog_,
          .data = plan.problem.data.get(),
          .largest_size = plan.problem.architecture.largest_size(),
          .seed = plan.problem.seed,
          .contacts = plan.world.contacts.get(),
          .strategy = top.node("strategy"),
          .train = top.node("train"),
          .partition = *top.node("data").find("partition"),
          .local_test = plan.evaluation.local_test,
          .privacy = plan.world.privacy,
          .add_model = [&](Settings& group) { return read_model_of_group(group, sizes, plan); }});
  plan.world.devices = devices;
  AvailabilityPlan& availability = plan.world.availability;
  if (availability.join) availability.open = availability.join(devices->roster(), devices->count());
  Node resolved = plan.world.devices->resolved();
  resolved.where = top.node("devices").where;
  top.resolve("devices", std::move(resolved));
  plan.provenance.inputs.insert(plan.world.devices->inputs().begin(),
                                plan.world.devices->inputs().end());
}

}  // namespace starling
