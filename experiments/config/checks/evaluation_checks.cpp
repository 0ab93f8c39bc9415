#include "experiments/config/checks/checks.h"
#include "experiments/config/plan/sections.h"
#include "models/backend/common/test_sample.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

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
