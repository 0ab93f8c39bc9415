#include "experiments/config/plan/world_plan.h"

#include <algorithm>
#include <cmath>

#include "devices/federation/round_parameters.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Whether a server lets time pass by itself. One with a loop of its own may, by any time that it
/// is given.
bool may_pause(const Chosen<Strategy>& strategy) {
  if (const std::optional<RoundParameters> rounds = rounds_of(strategy)) return rounds->period > 0;
  return std::ranges::any_of(strategy.description->parameters, [&](const Parameter& parameter) {
    return parameter.type == Type::kTime && strategy.settings.has(parameter.name) &&
           strategy.settings.time(parameter.name) > 0;
  });
}

}  // namespace

std::vector<DeviceId> WorldPlan::leading_servers() const {
  std::vector<DeviceId> leading;
  for (DeviceId id = devices->count(); id < nodes(); ++id) {
    if (server(id).is_leading) leading.push_back(id);
  }
  return leading;
}

std::string WorldPlan::node_name(DeviceId id) const {
  if (!is_server(id)) return std::to_string(id);
  return federation.servers.size() == 1 ? "server" : text("server-{}", id - devices->count());
}

ContactSchedule WorldPlan::open_contacts(std::uint64_t seed, Time stop) const {
  return contacts->open({seed, devices->count(), stop, has_server()});
}

bool WorldPlan::has_timed_links() const {
  const auto limits = [](NodeCapacity node) {
    return std::isfinite(std::min(node.uplink, node.downlink));
  };
  if (radio || network.latency > 0 || std::isfinite(network.bandwidth) ||
      (has_server() && limits(federation.server_capacity)))
    return true;
  if (has_tiers() &&
      (federation.backhaul.latency > 0 || std::isfinite(federation.backhaul.bandwidth) ||
       limits(federation.edge_capacity)))
    return true;
  for (DeviceId id = 0; id < devices->count(); ++id) {
    if (limits(devices->capacity(id))) return true;
  }
  return false;
}

bool WorldPlan::has_senders() const {
  for (DeviceId id = 0; id < devices->count(); ++id) {
    const Strategy& strategy = *devices->strategy(id).maker;
    if (!strategy.has(&ContactStrategy::trains_alone) &&
        !strategy.has(&ServerLoopStrategy::pools_data))
      return true;
  }
  return false;
}

bool WorldPlan::has_batteries() const {
  for (DeviceId id = 0; devices->counts_energy() && id < devices->count(); ++id) {
    if (std::isfinite(devices->energy(id).battery_joules)) return true;
  }
  return false;
}

bool WorldPlan::has_timed_steps() const {
  if (has_server() && (federation.server_step_time > 0 ||
                       std::isfinite(federation.server_speed.value_or(kUnlimited))))
    return true;
  for (DeviceId id = 0; id < devices->count(); ++id) {
    if (devices->step_time(id) > 0 || std::isfinite(devices->speed(id))) return true;
  }
  return false;
}

bool WorldPlan::stands_still() const {
  if (!has_rounds() || (has_timed_contacts && !has_only_clients())) return false;
  for (const ServerPlan& server : federation.servers) {
    if (may_pause(devices->strategy(server.like))) return false;
  }
  return !has_timed_steps() && !(has_senders() && has_timed_links());
}

std::string WorldPlan::kind_of_round() const {
  if (!has_rounds()) return "";
  if (federation.updates_in_a_round == 0) return "a turn of all that take part";
  if (federation.updates_in_a_round == 1) return "one update of an asynchronous server";
  return text("{} updates of an asynchronous server", federation.updates_in_a_round);
}

}  // namespace starling
