#include "experiments/config/world_plan.h"

#include <algorithm>
#include <cmath>

#include "sim/text/strings.h"

namespace starling {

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
    if (!strategy.trains_alone && !strategy.pools_data) return true;
  }
  return false;
}

bool WorldPlan::has_timed_steps() const {
  for (DeviceId id = 0; id < devices->count(); ++id) {
    if (devices->step_time(id) > 0 || std::isfinite(devices->speed(id))) return true;
  }
  return false;
}

bool WorldPlan::stands_still() const {
  if (!has_rounds() || (has_timed_contacts && !has_only_clients())) return false;
  for (const ServerPlan& server : federation.servers) {
    const Settings& strategy = devices->strategy(server.like).settings;
    if (strategy.has("period") && strategy.time("period") > 0) return false;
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
