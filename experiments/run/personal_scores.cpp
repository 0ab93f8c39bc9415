#include "experiments/run/personal_scores.h"

#include <algorithm>
#include <numeric>

#include "sim/log.h"

namespace starling {

PersonalScorer::PersonalScorer(World& world) : world_(&world) {
  const WorldPlan& plan = world.plan();
  std::map<DeviceId, DeviceId> server_of;
  for (const DeviceId server : plan.leading_servers()) {
    for (const DeviceId device : plan.server(server).devices_below)
      server_of.emplace(device, server);
  }
  for (DeviceId id = 0; id < plan.devices->count(); ++id) {
    const std::int64_t count = std::ssize(plan.devices->local_split(id).test);
    if (count == 0 || plan.faulty.contains(id)) continue;
    const bool follows_a_server =
        server_of.contains(id) && !plan.devices->strategy(id).maker->is_evaluated;
    const ModelSpace& space = *world.population().at(id).model().space;
    devices_.push_back({id, follows_a_server ? server_of.at(id) : kNobody,
                        shard(space, {.device = id, .is_local_test = true}, count)});
  }
  if (devices_.empty())
    log_warning(
        "data.local_test holds out no example of any device, so the personal scores will be empty");
}

PersonalScorer::Handles PersonalScorer::ask() {
  Handles handles;
  for (Scored& device : devices_) {
    world_->graph().set_subject(device.id);
    const Weights* shared =
        device.server != kNobody ? &world_->model_to_score(device.server) : nullptr;
    const Weights model = world_->population().at(device.id).personal_model(shared);
    if (std::exchange(device.last_model, model.value.id()) != model.value.id() ||
        !device.last_scores)
      device.last_scores = score_on(model, device.held_out);
    handles.emplace_back(device.id, device.last_scores);
  }
  world_->graph().set_subject({});
  return handles;
}

void PersonalScorer::read(const Handles& handles, const TaskMetrics& metrics,
                          Evaluation& evaluation) const {
  long double examples = 0;
  long double right = 0;
  long double loss = 0;
  std::vector<double> accuracies;
  for (const auto& [id, handle] : handles) {
    const Scores& scores =
        std::any_cast<const std::vector<Scores>&>(world_->graph().read(handle)).front();
    const PersonalScores own{metrics.value(scores, "accuracy"), scores.loss,
                             static_cast<std::int64_t>(scores.examples)};
    examples += own.examples;
    loss += 1.0L * own.loss * own.examples;
    if (own.accuracy) right += 1.0L * accuracies.emplace_back(*own.accuracy) * own.examples;
    const auto row = std::ranges::lower_bound(evaluation.devices, id, {}, &DeviceRecord::id);
    if (row != evaluation.devices.end() && row->id == id)
      row->personal = std::make_shared<const PersonalScores>(own);
  }
  if (examples > 0) evaluation.extras["personal_loss"] = static_cast<double>(loss / examples);
  if (accuracies.empty()) return;
  evaluation.extras["personal_accuracy"] = static_cast<double>(right / examples);
  std::ranges::sort(accuracies);
  accuracies.resize((accuracies.size() + 9) / 10);
  evaluation.extras[kWorstTenthColumn] = static_cast<double>(
      std::accumulate(accuracies.begin(), accuracies.end(), 0.0L) / accuracies.size());
}

}  // namespace starling
