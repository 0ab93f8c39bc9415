#include "experiments/config/plan/sections.h"

#include "experiments/config/schemas.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// An example's ε adds up over the devices that hold it. Returns how many examples are held.
std::int64_t find_co_holders(Plan& plan) {
  const DeviceTable& devices = *plan.world.devices;
  std::vector<std::vector<DeviceId>> holders(plan.problem.data->train.size());
  for (DeviceId id = 0; id < devices.count(); ++id) {
    for (const ExampleId example : devices.examples(id)) {
      holders[example].push_back(id);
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
void settle_delta(Plan& plan) {
  Node& section = *plan.resolved.find("privacy");
  Settings privacy(section, section_schema("privacy"), "privacy");
  double& delta = plan.accounting->accounting.delta;
  if (privacy.has("delta")) return;
  const int digits =
      std::max(5, static_cast<int>(std::to_string(plan.world.units_of_privacy).size()));
  Node given = section;
  given.set("delta", Node::scalar(text("1e-{}", digits)));
  privacy = Settings(given, section_schema("privacy"), "privacy");
  delta = privacy.number("delta");
  plan.resolved.set("privacy", privacy.resolved());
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

void settle_privacy(Plan& plan) {
  if (!plan.accounting) return;
  WorldPlan& world = plan.world;
  world.privacy.has_steady_clients = world.is_steady();
  world.privacy.ends_by_the_clock = plan.stop.time != kNever && !world.stands_still();
  world.units_of_privacy = world.privacy.level == Privacy::Level::kExample
                               ? find_co_holders(plan)
                               : std::ssize(world.federation.clients);
  settle_delta(plan);
}

}  // namespace starling
