#include "devices/privacy/differential_privacy.h"
#include "devices/privacy/protection_choice.h"
#include "experiments/config/checks/checks.h"
#include "models/spec/model_graph.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

bool sends_statistics(const Plan& plan, DeviceId id) {
  const Layout& layout = plan.problem.architecture.at(plan.world.devices->size(id));
  const ParameterSet kept = private_parameters_of(plan, id);
  return std::ranges::any_of(kept.complement(layout).blocks, [&](int block) {
    return layout.blocks[block].offset >= layout.trainable;
  });
}

std::string obstacle_for_clients(const Plan& plan, DeviceId id) {
  const DeviceTable& devices = *plan.world.devices;
  if (std::string need = need_for_single_uploads(devices.strategy(id), devices.choices(id));
      !need.empty())
    return need;
  if (devices.strategy(id).maker->make_selector)
    return text("cannot tell what {} looks at when it chooses clients; use strategy.selection",
                devices.strategy(id).name());
  if (sends_statistics(plan, id))
    return "cannot cover running statistics, such as BatchNorm's; use GroupNorm, or fedbn";
  return "";
}

std::string obstacle_for_examples(const Plan& plan, DeviceId id) {
  const Chosen<Strategy>& strategy = plan.world.devices->strategy(id);
  const Layout& layout = plan.problem.architecture.at(plan.world.devices->size(id));
  const auto normalizes_by_batch = [](const GraphNode& node) {
    return node.op == "aten::batch_norm" && node.argument("training").integer != 0;
  };
  if (std::ranges::any_of(layout.graph->training.nodes, normalizes_by_batch))
    return "needs a gradient for each example alone, which BatchNorm does not give; use GroupNorm";
  if (layout.has_statistics())
    return text("does not cover {}, a buffer that training changes without any noise",
                quote(layout.blocks.back().name));
  if (const int count = plan.problem.data->examples_per_record; count > 1)
    return text(
        "does not hold for windows that overlap, since one row or token is in {} examples; raise "
        "data.stride above data.window",
        count);
  if (strategy.maker->needs_labels)
    return text("does not hold for {}, which goes by the labels that devices hold",
                strategy.name());
  const auto& own = strategy.maker->exposes_examples;
  const std::string reason = own ? own(strategy.settings) : "";
  return reason.empty() ? "" : text("does not hold for {}, since {}", strategy.name(), reason);
}

std::string obstacle_to_privacy(const Plan& plan, DeviceId id) {
  if (plan.compute.number_bits() < 32)
    return "needs runtime.dtype float32 or float64, since rounding to 16 bits would undo the "
           "clipping";
  for (const auto& [key, cure] : plan.problem.data->measured_constants) {
    // A module has its own number of tokens, whatever the examples hold.
    if (key != "vocabulary" || !plan.problem.architecture.at(1).layers.empty())
      return text("does not cover what data.{} measures on private examples: {}", key, cure);
  }
  if (plan.world.pretraining)
    return "does not cover model.pretrain, which trains on the devices' examples; give model.init";
  // An eager client reads only what its loop has cost, and its change is clipped like any other.
  if (plan.world.devices->strategy(id).maker->is_eager
          ? plan.world.devices->choices(id).selection.reads_values
          : plan.world.devices->reads_values(id))
    return text(
        "does not hold for {} with these settings, whose choices follow losses that have no noise",
        plan.world.devices->strategy(id).name());
  return plan.world.privacy.level == Privacy::Level::kClient ? obstacle_for_clients(plan, id)
                                                             : obstacle_for_examples(plan, id);
}

void require_each_example_once_in_a_sum(const Plan& plan, const Location& where) {
  const auto shares_a_sum = [&](DeviceId earlier, DeviceId later) {
    return earlier == later ||
           plan.world.devices->strategy(later).maker->has(&ServerLoopStrategy::pools_data);
  };
  for (const std::vector<DeviceId>& holders : plan.world.co_holders) {
    if (std::ranges::adjacent_find(holders, shares_a_sum) == holders.end()) continue;
    throw InputError(
        where,
        "privacy for each example does not hold where one sum may have an example twice; "
        "choose a data.partition that deals out each once, such as iid");
  }
}

void note_large_delta(const Plan& plan) {
  const std::int64_t units = plan.world.units_of_privacy;
  if (plan.accounting->accounting.delta * static_cast<double>(units) < 1) return;
  log_warning(place_of(plan, "privacy", "delta")
                  .say(text("privacy.delta is not below one over the {} units, so epsilon allows "
                            "that some are revealed",
                            units)));
}

/// The noise is calibrated only as a run starts, when --force has already removed the old results.
void check_target(const Plan& plan) {
  if (!plan.accounting->target) return;
  const double floor = epsilon_floor(plan.accounting->accounting);
  if (*plan.accounting->target <= floor)
    throw InputError(plan.resolved.find("privacy")->find("epsilon")->where,
                     text("privacy.epsilon must be above {:.3g}, the least that this accountant "
                          "can show at this delta, whatever the noise",
                          floor));
}

void note_personal_models(const Plan& plan, const Location& where) {
  const auto is_personal = [&](DeviceId id) {
    return plan.world.devices->strategy(id).maker->is_personal;
  };
  if (plan.world.privacy.level == Privacy::Level::kClient &&
      std::ranges::any_of(plan.world.federation.clients, is_personal)) {
    log_warning(where.say(
        "epsilon covers the server's model. The personal scores are of models that clients train "
        "without noise, and that are private only while they stay on their devices"));
  }
}

void note_missing_amplification(const Plan& plan, const Location& where) {
  const DeviceTable& devices = *plan.world.devices;
  if (plan.world.privacy.level != Privacy::Level::kClient) return;
  for (const ServerPlan& server : plan.world.federation.servers) {
    const RoundParameters rounds(devices.strategy(server.like).settings);
    const auto clients = static_cast<int>(server.clients.size());
    const std::string reason =
        obstacle_to_amplification(rounds, devices.choices(server.like), plan.world.privacy);
    if (!reason.empty() && rounds.size(clients) < clients)
      log_warning(
          where.say("epsilon counts every client as if it were in every round, since " + reason));
  }
}

}  // namespace

void check_privacy(const Plan& plan, const std::vector<Cohort>& cohorts) {
  if (!plan.accounting) return;
  const Node& level = *plan.resolved.find("privacy")->find("level");
  for (const Cohort& cohort : cohorts) {
    if (const std::string obstacle = obstacle_to_privacy(plan, cohort.first); !obstacle.empty())
      throw InputError(level.where, text("privacy for each {} {}", level.text, obstacle));
  }
  require_each_example_once_in_a_sum(plan, level.where);
  note_large_delta(plan);
  check_target(plan);
  note_missing_amplification(plan, level.where);
  note_personal_models(plan, level.where);
}

}  // namespace starling
