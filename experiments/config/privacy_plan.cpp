#include "experiments/config/privacy_plan.h"

#include <cmath>

#include "devices/api/synchronous_server.h"
#include "experiments/config/cohorts.h"
#include "experiments/config/schemas.h"
#include "models/graph/model_graph.h"
#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// Why the server of this device must see single uploads; empty if it need not.
std::string need_for_single_uploads(const DeviceTable& devices, DeviceId id) {
  const Chosen<Strategy>& strategy = devices.strategy(id);
  if (!strategy.maker->takes_only_the_mean || strategy.maker->arrange_servers)
    return text(
        "needs one server that uses only the mean of a round's changes, which {} does not have",
        strategy.name());
  if (devices.choices(id).aggregator.kind != AggregationRule::Kind::kMean)
    return text("needs the mean, but the aggregator {} must see single changes",
                strategy.settings.node("aggregator").find("name")->text);
  return "";
}

void check_masks(const DeviceTable& devices, DeviceId id) {
  const SharedChoices& choices = devices.choices(id);
  if (!choices.secure_aggregation) return;
  const Settings& settings = devices.strategy(id).settings;
  if (const std::string need = need_for_single_uploads(devices, id); !need.empty())
    settings.fail("secure_aggregation", need);
  if (choices.uplink)
    settings.fail("secure_aggregation",
                  "quantizes and masks each upload, so it takes no uplink codec");
}

bool sends_statistics(const Plan& plan, DeviceId id) {
  const Layout& layout = plan.problem.architecture.at(plan.world.devices->size(id));
  const ParameterSet kept = private_parameters_of(plan, id);
  return std::ranges::any_of(kept.complement(layout).blocks, [&](int block) {
    return layout.blocks[block].offset >= layout.trainable;
  });
}

std::string obstacle_for_clients(const Plan& plan, DeviceId id) {
  const DeviceTable& devices = *plan.world.devices;
  if (std::string need = need_for_single_uploads(devices, id); !need.empty()) return need;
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
  const auto& own = strategy.maker->obstacle_to_example_privacy;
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
  if (plan.world.devices->reads_values(id))
    return text(
        "does not hold for {} with these settings, whose choices follow losses that have no noise",
        plan.world.devices->strategy(id).name());
  return plan.world.privacy.level == Privacy::Level::kClient ? obstacle_for_clients(plan, id)
                                                             : obstacle_for_examples(plan, id);
}

bool has_steady_devices(const WorldPlan& world) {
  for (DeviceId id = 0; world.devices->counts_energy() && id < world.devices->count(); ++id) {
    if (std::isfinite(world.devices->energy(id).battery_joules)) return false;
  }
  return world.network.loss == 0 && !world.availability.open;
}

/// An example's ε adds up over the devices that hold it. Returns how many examples are held.
std::int64_t find_co_holders(Plan& plan, const Location& where) {
  const DeviceTable& devices = *plan.world.devices;
  std::vector<std::vector<DeviceId>> holders(plan.problem.data->train.size());
  for (DeviceId id = 0; id < devices.count(); ++id) {
    for (const ExampleId example : devices.examples(id)) {
      std::vector<DeviceId>& own = holders[example];
      if (!own.empty() && (own.back() == id || devices.strategy(id).maker->pools_data)) {
        throw InputError(
            where,
            "privacy for each example does not hold where one sum may have an example twice; "
            "choose a data.partition that deals out each once, such as iid");
      }
      own.push_back(id);
    }
  }
  std::erase_if(holders, [](const auto& own) { return own.empty(); });
  const std::int64_t held = std::ssize(holders);
  std::erase_if(holders, [](const auto& own) { return own.size() == 1; });
  std::ranges::sort(holders);
  holders.erase(std::ranges::unique(holders).begin(), holders.end());
  plan.world.co_holders = std::move(holders);
  return held;
}

/// At a δ of one over the units, a mechanism could publish one of them whole.
void settle_delta(Plan& plan, std::int64_t units) {
  Node& section = *plan.resolved.find("privacy");
  Settings privacy(section, section_schema("privacy"), "privacy");
  double& delta = plan.accounting->accounting.delta;
  if (privacy.has("delta")) {
    if (delta * static_cast<double>(units) >= 1) {
      log_warning(
          privacy.node("delta").where.say(text("privacy.delta is not below one over the {} units, "
                                               "so epsilon allows that some are revealed",
                                               units)));
    }
    return;
  }
  const int digits = std::max(5, static_cast<int>(std::to_string(units).size()));
  Node given = section;
  given.set("delta", Node::scalar(text("1e-{}", digits)));
  privacy = Settings(given, section_schema("privacy"), "privacy");
  delta = privacy.number("delta");
  plan.resolved.set("privacy", privacy.resolved());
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
    const Settings& settings = devices.strategy(server.like).settings;
    const auto clients = static_cast<int>(server.clients.size());
    const std::string reason =
        obstacle_to_amplification(settings, devices.choices(server.like), plan.world.privacy);
    if (!reason.empty() && size_of_a_round(settings, clients) < clients)
      log_warning(
          where.say("epsilon counts every client as if it were in every round, since " + reason));
  }
}

}  // namespace

void read_privacy(Settings& top, Plan& plan) {
  if (!top.has("privacy")) return;
  const Settings privacy(top.node("privacy"), section_schema("privacy"), "privacy");
  top.resolve("privacy", privacy.resolved());
  if (privacy.has("noise") && privacy.has("epsilon"))
    privacy.fail("epsilon", "and noise both set the noise; give one");
  if (!privacy.has("noise") && !privacy.has("epsilon"))
    privacy.fail("noise",
                 "is missing. Give the noise multiplier, or the epsilon to calibrate it to");
  plan.world.privacy = {
      .level = privacy.is("level", "client") ? Privacy::Level::kClient : Privacy::Level::kExample,
      .clip = privacy.number("clip"),
      .noise = privacy.has("noise") ? privacy.number("noise") : 0};
  using enum Accounting::Method;
  plan.accounting = {{privacy.is("accountant", "rdp") ? kRenyi : kLossDistribution,
                      privacy.has("delta") ? privacy.number("delta") : 1e-5}};
  if (privacy.is("accountant", "pld") &&
      plan.accounting->accounting.delta < LossDistribution::kLeastDelta)
    privacy.fail("delta", text("is below {}, which only accountant: rdp can resolve",
                               LossDistribution::kLeastDelta));
  if (privacy.has("epsilon")) plan.accounting->target = privacy.number("epsilon");
}

void check_privacy(Plan& plan) {
  const DeviceTable& devices = *plan.world.devices;
  const Node* level = plan.accounting ? plan.resolved.find("privacy")->find("level") : nullptr;
  std::set<const Chosen<Strategy>*> seen;
  for (DeviceId id = 0; id < devices.count(); ++id) {
    if (!seen.insert(&devices.strategy(id)).second) continue;
    check_masks(devices, id);
    if (level == nullptr) continue;
    if (const std::string obstacle = obstacle_to_privacy(plan, id); !obstacle.empty())
      throw InputError(level->where, text("privacy for each {} {}", level->text, obstacle));
  }
  if (level == nullptr) return;
  plan.world.privacy.has_steady_clients = has_steady_devices(plan.world);
  plan.world.privacy.ends_by_the_clock = plan.stop.time != kNever && !plan.world.stands_still();
  const Location where = level->where;
  std::int64_t units = std::ssize(plan.world.federation.clients);
  if (plan.world.privacy.level == Privacy::Level::kExample) units = find_co_holders(plan, where);
  settle_delta(plan, units);
  check_target(plan);
  note_missing_amplification(plan, where);
  note_personal_models(plan, where);
}

}  // namespace starling
