#include "experiments/run/personal_scores.h"

#include <algorithm>
#include <numeric>

namespace starling {

Weights personal_model_of(World& world, DeviceId device, DeviceId server) {
  const bool is_its_servers =
      world.plan().devices->strategy(device).maker->has(&SynchronousStrategy::has_several_models);
  if (server == kNobody && !is_its_servers)
    return world.population().at(device).personal_model(nullptr);
  const Weights shared = world.model_to_score(is_its_servers ? device : server);
  return world.population().at(device).personal_model(&shared);
}

PersonalScorer::PersonalScorer(World& world, const EvaluationPlan& plan)
    : world_(&world), plan_(&plan) {
  const DeviceTable& table = *world.plan().devices;
  std::map<DeviceId, DeviceId> server_of;
  for (const Audience& audience : plan.audiences) {
    for (const DeviceId device : audience.devices) server_of.emplace(device, audience.server);
  }
  for (DeviceId id = 0; id < table.count(); ++id) {
    if (!server_of.contains(id) && !plan.is_evaluated(id)) continue;
    const std::int64_t count = plan.local_test > 0 ? std::ssize(table.local_split(id).test) : 0;
    if (plan.local_test > 0 ? count == 0 : table.user(id) < 0) continue;
    const ModelSpace& space = *world.population().at(id).model().space;
    devices_.push_back(
        {id, server_of.contains(id) ? server_of.at(id) : kNobody,
         count > 0 ? shard(space, {.device = id, .is_local_test = true}, count) : Examples()});
  }
}

PersonalScorer::Handles PersonalScorer::ask() {
  Handles handles;
  for (Scored& device : devices_) {
    if (!world_->counts_in_means(device.id, *plan_)) continue;
    world_->dataflow().set_subject(device.id);
    const Weights model = personal_model_of(*world_, device.id, device.server);
    if (std::exchange(device.last_model, model.value.id()) != model.value.id() ||
        !device.last_scores) {
      device.last_scores = device.held_out.value
                               ? score_on(model, device.held_out)
                               : evaluate(model, {world_->population().at(device.id).goal()},
                                          world_->plan().devices->user(device.id));
    }
    handles.emplace_back(device.id, device.last_scores);
  }
  world_->dataflow().set_subject({});
  return handles;
}

void PersonalScorer::read(const Handles& handles, Evaluation& evaluation) const {
  long double examples = 0;
  long double right = 0;
  long double loss = 0;
  std::vector<double> accuracies;
  for (const auto& [id, handle] : handles) {
    const Scores& scores =
        std::any_cast<const std::vector<Scores>&>(world_->dataflow().observe(handle)).front();
    if (scores.examples == 0) continue;
    const PersonalScores own{plan_->metrics.value(scores, "accuracy"), scores.loss,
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
