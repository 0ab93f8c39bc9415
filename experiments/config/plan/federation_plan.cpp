#include "experiments/config/plan/sections.h"

#include <algorithm>
#include <boost/container/flat_set.hpp>

#include "devices/federation/round_parameters.h"
#include "experiments/config/devices/device_table.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void add_servers(WorldPlan& world, DeviceId like) {
  const std::vector<DeviceId>& devices = world.federation.clients;
  const Chosen<Strategy>& strategy = world.devices->strategy(like);
  const auto require = [&](bool condition, const char* otherwise) {
    if (condition) return;
    throw InputError(strategy.settings.resolved().where,
                     text("{} arranges its servers so that {}", strategy.name(), otherwise));
  };
  std::vector<ServerArrangement> arranged(1);
  arranged.front().clients = devices;
  if (strategy.maker->arrange_servers)
    arranged = strategy.maker->arrange_servers(strategy.settings, devices);
  require(!arranged.empty(), "there is none");
  std::vector<ServerPlan>& servers = world.federation.servers;
  const std::size_t first = servers.size();
  for (int number = 0; number < std::ssize(arranged); ++number) {
    std::vector<DeviceId>& clients = arranged[number].clients;
    boost::container::flat_set<DeviceId> devices_below(clients.begin(), clients.end());
    require(std::ranges::includes(devices, devices_below), "one has a client of another strategy");
    for (const int below : arranged[number].client_servers) {
      require(below >= 0 && below < number, "one has a client that is not an earlier server");
      servers[first + below].is_leading = false;
      devices_below.insert(servers[first + below].devices_below.begin(),
                           servers[first + below].devices_below.end());
      clients.push_back(world.devices->count() + static_cast<DeviceId>(first) + below);
    }
    std::ranges::sort(clients);
    require(!clients.empty(), "one has no clients");
    require(std::ranges::adjacent_find(clients) == clients.end(), "one has a client twice");
    servers.push_back({{std::move(clients),
                        number,
                        {devices_below.begin(), devices_below.end()},
                        static_cast<int>(devices.size())},
                       like});
  }
}

PassingModels passing_models_of(const Plan& plan, const Cohort& cohort) {
  return PassingModels::of(*cohort.strategy,
                           static_cast<int>(plan.world.federation.clients.size()));
}

bool has_same_kind_of_server(const Plan& plan, const Cohort& lead, const Cohort& other) {
  const Strategy& leading = *lead.strategy->maker;
  const Strategy& strategy = *other.strategy->maker;
  if (private_parameters_of(plan, lead.first).blocks !=
      private_parameters_of(plan, other.first).blocks)
    return false;
  if (lead.strategy->maker == other.strategy->maker) return true;
  if (strategy.sharing.takes_any_server) {
    return !leading.sends_sub_models() && leading.is_like_fedavg() &&
           !leading.has(&ServerLoopStrategy::pools_data) &&
           passing_models_of(plan, lead).vectors_in_a_message == 1;
  }
  return leading.make_server.target_type() == strategy.make_server.target_type() &&
         leading.sharing.server_name == strategy.sharing.server_name && !leading.arrange_servers &&
         !strategy.arrange_servers;
}

void require_same_server(const Plan& plan, const Cohort& lead, const Cohort& other) {
  const Settings& leading = lead.strategy->settings;
  const Settings& settings = other.strategy->settings;
  if (!has_same_kind_of_server(plan, lead, other)) {
    throw InputError(
        settings.resolved().where,
        text("{} and {} need different servers, but all groups share one; compare them in a sweep",
             lead.strategy->name(), other.strategy->name()));
  }
  for (const Node& item : settings.resolved().items) {
    if (!is_of_the_server(*other.strategy->maker, item.key)) continue;
    const Node* theirs = leading.resolved().find(item.key);
    if (theirs != nullptr ? to_flow_yaml(*theirs) == to_flow_yaml(item)
                          : settings.is_default(item.key))
      continue;
    settings.fail(item.key, text("differs from that of {}, but all groups share one server; give "
                                 "it once, in the config's strategy",
                                 lead.strategy->name()));
  }
  // Clients take part in these, so they must know of them.
  for (const char* key : {"secure_aggregation", "selection"}) {
    if (leading.has(key) && !settings.has(key))
      leading.fail(
          key,
          "must hold for all groups, which share one server; give it in the config's strategy");
  }
}

}  // namespace

void plan_federation(Plan& plan, const std::vector<Cohort>& cohorts) {
  std::vector<const Cohort*> members;
  std::set<int> sizes;
  for (const Cohort& cohort : cohorts) {
    if (!cohort.strategy->maker->make_server) continue;
    members.push_back(&cohort);
    sizes.insert(cohort.sizes.begin(), cohort.sizes.end());
  }
  if (members.empty()) return;
  const Cohort& lead = **std::ranges::min_element(members, {}, [](const Cohort* cohort) {
    return cohort->strategy->maker->sharing.takes_any_server;
  });
  for (const Cohort* member : members) {
    if (member != &lead) require_same_server(plan, lead, *member);
  }
  const Strategy& strategy = *lead.strategy->maker;
  const bool takes_any = strategy.has(&SynchronousStrategy::takes_any_architecture);
  if (sizes.size() > 1 && *sizes.rbegin() > plan.problem.architecture.largest_size() &&
      !takes_any) {
    throw InputError(place_of(plan, "devices", "model"),
                     lead.strategy->name() +
                         " needs clients of one model; feddf, fedmd and fedproto take several");
  }
  if (sizes.size() > 1 && !strategy.sends_sub_models() && !takes_any) {
    throw InputError(place_of(plan, "devices", "size"),
                     lead.strategy->name() + " needs clients of one size; heterofl takes several");
  }
  Federation& federation = plan.world.federation;
  federation.server_size =
      strategy.sends_sub_models() && !strategy.has(&SynchronousStrategy::trains_leading_units)
          ? plan.problem.architecture.largest_size()
          : *sizes.rbegin();
  if (strategy.as<AsynchronousStrategy>() != nullptr)
    federation.updates_in_a_round =
        std::max<std::int64_t>(passing_models_of(plan, lead).gathered, 1);
  add_servers(plan.world, lead.first);
}

}  // namespace starling
