#include "experiments/config/plan/sections.h"

#include <algorithm>
#include <tuple>

#include "experiments/config/plan/cohorts.h"
#include "experiments/config/schemas.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

bool has_users_tests(const Plan& plan) {
  if (plan.problem.data->test.by_user.empty()) return false;
  for (DeviceId id = 0; id < plan.world.devices->count(); ++id) {
    if (plan.world.devices->user(id) >= 0) return true;
  }
  return false;
}

/// The leading server of each device, or nobody.
std::vector<DeviceId> leading_server_of_each(const WorldPlan& world) {
  std::vector<DeviceId> servers(world.devices->count(), kNobody);
  for (const DeviceId server : world.leading_servers()) {
    for (const DeviceId device : world.server(server).devices_below) {
      if (servers[device] == kNobody) servers[device] = server;
    }
  }
  return servers;
}

void sort_devices_by_model(Plan& plan) {
  const DeviceTable& devices = *plan.world.devices;
  EvaluationPlan& evaluation = plan.evaluation;
  const std::vector<DeviceId> servers = leading_server_of_each(plan.world);
  std::map<std::tuple<DeviceId, Labels, int>, std::vector<DeviceId>> audiences;
  std::set<int> groups;
  for (DeviceId id = 0; id < devices.count(); ++id) {
    const bool has_own_model = devices.strategy(id).maker->is_evaluated;
    if ((!has_own_model && servers[id] == kNobody) || plan.world.faulty.contains(id)) continue;
    Labels goal = devices.goal(id);
    groups.insert(devices.group_number(id));
    if (has_own_model) {
      evaluation.evaluated.push_back(id);
      continue;
    }
    audiences[{servers[id], std::move(goal), devices.group_number(id)}].push_back(id);
  }
  for (auto& [key, members] : audiences) {
    const auto& [server, goal, group] = key;
    evaluation.audiences.push_back({server, goal, group, std::move(members)});
    evaluation.lists_clients_scores = evaluation.lists_clients_scores ||
                                      !evaluation.evaluated.empty() ||
                                      std::ssize(goal) < plan.problem.data->classes;
  }
  if (groups.size() > 1) evaluation.scored_groups.assign(groups.begin(), groups.end());
}

}  // namespace

bool has_comparable_models(const Plan& plan) {
  std::set<int> sizes;
  bool grows = false;
  for (const DeviceId id : plan.evaluation.evaluated) {
    if (plan.world.is_server(id)) return false;
    sizes.insert(plan.world.devices->size(id));
    grows = grows || plan.world.devices->strategy(id).maker->has(&DelegatingStrategy::grows);
  }
  return sizes.size() == 1 && !grows && !plan.world.has_server();
}

void read_schedule(Settings& top, Plan& plan) {
  const Settings evaluate = read_section(top, "evaluate");
  if (evaluate.has("every")) plan.evaluation.every = evaluate.time("every");
  if (evaluate.has("every_rounds")) plan.evaluation.every_rounds = evaluate.integer("every_rounds");
  if (evaluate.has("per_label")) plan.problem.test_examples_per_label = evaluate.count("per_label");
  if (evaluate.has("examples")) plan.problem.test_examples = evaluate.count("examples");
  if (evaluate.has("examples") && evaluate.has("per_label"))
    evaluate.fail("per_label", "and examples both say which test examples are used; give one");
  if (evaluate.is("over", "online")) plan.evaluation.over = EvaluationPlan::Over::kOnline;
  if (evaluate.is("over", "all")) plan.evaluation.over = EvaluationPlan::Over::kAll;
  if (evaluate.has("consensus")) plan.evaluation.measure_consensus = evaluate.flag("consensus");
  const Settings stop = read_section(top, "stop");
  if (stop.has("time")) plan.stop.time = stop.time("time");
  if (stop.has("rounds")) plan.stop.rounds = stop.integer("rounds");
  for (const std::string& metric : known_metrics()) {
    if (stop.has(metric)) plan.stop.scores[metric] = stop.number(metric);
  }
}

void read_label_groups(const Settings& top, Plan& plan) {
  const Node* groups = top.node("evaluate").find("groups");
  if (groups == nullptr) return;
  if (plan.problem.data->task != TaskKind::kClassification)
    throw InputError(
        groups->where,
        "evaluate.groups divides examples by their label, so it needs task: classification");
  if (!groups->is_map())
    throw InputError(
        groups->where,
        "evaluate.groups must give names to lists of labels, such as {shoes: [5, 7, 9]}");
  for (const Node& group : groups->items) {
    if (group.key.find_first_of("\r\n") != std::string::npos)
      throw InputError(group.where, "a group's name must be on one line");
    plan.evaluation.label_groups.emplace_back(
        group.key, read_labels(group, *plan.problem.data, "evaluate.groups." + group.key));
  }
}

void read_metrics(const Settings& top, Plan& plan) {
  TaskMetrics& metrics = plan.evaluation.metrics =
      TaskMetrics::of(*plan.problem.data, plan.problem.architecture.at(1).metric_names);
  metrics.has_personal = plan.evaluation.local_test > 0 || has_users_tests(plan);
  plan.evaluation.common_metric = metrics.main;
  plan.evaluation.further_tests = plan.problem.data->further_tests();
  const auto require = [&](const Settings& section, const char* key, const std::string& metric) {
    if (metrics.has(metric)) return;
    if (is_personal_score(metric) && !metrics.has_personal)
      section.fail(key, text("needs the score {}, which needs data.local_test", metric));
    std::vector<std::string> known = known_metrics();
    std::erase_if(known, [&](const std::string& other) { return !metrics.has(other); });
    section.fail(key, text("needs the score {}, but this task and data have only {}", metric,
                           joined(known)));
  };
  const auto section = [&](const char* name) {
    return Settings(top.node(name), section_schema(name), name);
  };
  const Settings output = section("output");
  if (const Settings evaluate = section("evaluate"); evaluate.has("metric")) {
    require(evaluate, "metric", metrics.main = evaluate.text("metric"));
    if (!is_personal_score(metrics.main)) plan.evaluation.common_metric = metrics.main;
  } else if (plan.evaluation.local_test > 0 && !output.has("target_accuracy")) {
    metrics.main = metrics.personal_columns().front();
  }
  for (const auto& [metric, target] : plan.stop.scores) {
    require(section("stop"), metric.c_str(), metric);
    if (metric == metrics.main) plan.output.target = target;
  }
  if (output.has("target_accuracy") && (metrics.main != "accuracy" || output.has("target")))
    output.fail("target_accuracy", text("has no effect beside output.target, or where the main "
                                        "score is not accuracy; give only output.target, for {}",
                                        metrics.main));
  for (const char* key : {"target", "target_accuracy"}) {
    if (output.has(key)) plan.output.target = output.number(key);
  }
}

void choose_evaluated(Plan& plan, const ContactSchedule& schedule) {
  EvaluationPlan& evaluation = plan.evaluation;
  sort_devices_by_model(plan);
  if (!evaluation.measure_consensus)
    evaluation.measure_consensus = has_comparable_models(plan) && plan.world.has_links;
  for (const DeviceId server : plan.world.leading_servers()) {
    const DeviceId like = plan.world.server(server).like;
    if (private_parameters_of(plan, like).empty() &&
        plan.world.devices->strategy(like).maker->has_shared_model())
      evaluation.evaluated.push_back(server);
  }
  for (DeviceId id = 0; schedule.first_appearance && id < plan.world.devices->count(); ++id)
    evaluation.first_appearances.push_back(schedule.first_appearance(id));
}

void settle_evaluation_times(Plan& plan) {
  EvaluationPlan& evaluation = plan.evaluation;
  const bool has_rounds = plan.world.has_rounds();
  const bool evaluates = (evaluation.every != kNever && !plan.world.stands_still()) ||
                         (has_rounds && evaluation.every_rounds);
  const bool has_end = plan.stop.time != kNever || (has_rounds && plan.stop.rounds);
  if (!evaluates && has_end && (plan.output.target || !plan.stop.scores.empty())) {
    constexpr std::int64_t kEvaluations = 120;
    Settings evaluate(*plan.resolved.find("evaluate"), section_schema("evaluate"), "evaluate");
    Node resolved = evaluate.resolved();
    if (has_rounds && plan.stop.rounds) {
      resolved.set("every_rounds",
                   Node::scalar(text("{}", (*plan.stop.rounds + kEvaluations - 1) / kEvaluations)));
    } else {
      resolved.set(
          "every",
          Node::scalar(seconds_text(std::max<Time>(plan.stop.time / kEvaluations, 1)) + "s"));
    }
    evaluate = Settings(resolved, section_schema("evaluate"), "evaluate");
    plan.resolved.set("evaluate", evaluate.resolved());
    if (evaluate.has("every")) evaluation.every = evaluate.time("every");
    if (evaluate.has("every_rounds")) evaluation.every_rounds = evaluate.integer("every_rounds");
  }
}

}  // namespace starling
