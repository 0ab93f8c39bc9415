#include "sim/network/flows.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <set>
#include <utility>

namespace starling {

Flows::Flows(EventQueue& events, double bandwidth, CapacityOf capacity_of, std::size_t crowd)
    : events_(&events),
      bandwidth_(bandwidth),
      capacity_of_(std::move(capacity_of)),
      crowd_(crowd) {}

Flows::Id Flows::start(DeviceId from, std::span<const DeviceId> receivers, std::int64_t bytes,
                       std::function<void()> on_sent, std::optional<double> bandwidth) {
  const Id id = ++last_id_;
  Flow& flow = flows_[id] = {.from = from,
                             .bytes = bytes,
                             .bits_left = 8.0L * bytes,
                             .since = events_->now(),
                             .bandwidth = bandwidth.value_or(bandwidth_),
                             .on_sent = std::move(on_sent)};
  join(id, flow, PortId{2} * from, capacity_of_(from).uplink);
  for (const DeviceId to : receivers)
    join(id, flow, (PortId{2} * to) + 1, capacity_of_(to).downlink);
  if (flow.ports.empty()) set_rate(id, flow, flow.bandwidth);
  for (const PortId port : flow.ports) {
    if (!ports_.at(port).crowd) continue;
    if (const std::optional<double> own_limit = limit_apart_from(port, flow)) {
      enter_crowd(port, id, flow, *own_limit);
    } else {
      break_up_crowd(port);
    }
  }
  return id;
}

void Flows::set_bandwidth(Id id, double bandwidth) {
  Flow& flow = flows_.at(id);
  if (flow.bandwidth == bandwidth) return;
  if (flow.crowded_port) break_up_crowd(*flow.crowded_port);
  flow.bandwidth = bandwidth;
  if (flow.ports.empty()) set_rate(id, flow, bandwidth);
  for (const PortId port : flow.ports) touch(port);
}

std::int64_t Flows::abort(Id id) {
  Flow flow = remove(id);
  advance(flow);
  return bytes_sent_with(flow.bits_left, flow.bytes);
}

void Flows::join(Id id, Flow& flow, PortId port, double capacity) {
  if (std::isinf(capacity)) return;
  Port& joined = ports_[port];
  if (joined.flows.size() == 1) {
    // A member of a crowd that had this port to itself now has to share it.
    const std::optional<PortId> crowded = flows_.at(*joined.flows.begin()).crowded_port;
    if (crowded && crowded != port) break_up_crowd(*crowded);
  }
  joined.capacity = capacity;
  joined.flows.insert(id);
  flow.ports.push_back(port);
  touch(port);
}

void Flows::touch(PortId port) {
  if (touched_.empty()) events_->at(events_->now(), Phase::kSharing, kNobody, [this] { share(); });
  touched_.insert(port);
}

void Flows::share() {
  std::set<PortId> uncrowded;
  const std::set<PortId> touched = std::exchange(touched_, {});
  for (const PortId port : touched) {
    if (ports_.contains(port)) try_to_form_crowd(port);
  }
  for (const PortId id : touched) {
    const auto found = ports_.find(id);
    if (found == ports_.end()) continue;
    Port& port = found->second;
    if (port.crowd) {
      port.crowd->share(events_->now());
      events_->cancel(port.next_finish);
      port.next_finish = events_->at(port.crowd->next_finish(), Phase::kCrowdedPort, kNobody,
                                     [this, id] { finish_crowded_flows(id); });
    } else if (!flows_.at(*port.flows.begin()).crowded_port) {
      uncrowded.insert(id);
    }
  }
  share_among_all(uncrowded);
}

std::optional<double> Flows::limit_apart_from(PortId port, const Flow& flow) const {
  double limit = flow.bandwidth;
  for (const PortId id : flow.ports) {
    if (id == port) continue;
    const Port& other = ports_.at(id);
    if (other.flows.size() > 1) return std::nullopt;
    limit = std::min(limit, other.capacity);
  }
  return limit;
}

void Flows::enter_crowd(PortId port, Id id, Flow& flow, double own_limit) {
  advance(flow);
  events_->cancel(flow.finish);
  flow.rate = 0;
  flow.crowded_port = port;
  ports_.at(port).crowd->add(id, flow.bits_left, own_limit, events_->now());
}

void Flows::try_to_form_crowd(PortId port) {
  Port& crowded = ports_.at(port);
  const auto is_free = [&](Id id) { return limit_apart_from(port, flows_.at(id)).has_value(); };
  if (crowded.crowd || crowded.flows.size() <= crowd_ ||
      !std::ranges::all_of(crowded.flows, is_free))
    return;
  crowded.crowd = std::make_unique<CrowdedPort>(crowded.capacity);
  for (const Id id : crowded.flows)
    enter_crowd(port, id, flows_.at(id), *limit_apart_from(port, flows_.at(id)));
}

void Flows::break_up_crowd(PortId port) {
  Port& crowded = ports_.at(port);
  for (const Id id : crowded.flows) {
    Flow& flow = flows_.at(id);
    if (!std::exchange(flow.crowded_port, {})) continue;
    flow.bits_left = crowded.crowd->remove(id, events_->now());
    flow.since = events_->now();
  }
  events_->cancel(crowded.next_finish);
  crowded.crowd.reset();
  touch(port);
}

void Flows::finish_crowded_flows(PortId port) {
  for (const Id id : ports_.at(port).crowd->take_finished(events_->now())) {
    Flow& flow = flows_.at(id);
    flow.crowded_port.reset();
    flow.bits_left = 0;
    finish_at(events_->now(), id, flow);
  }
  touch(port);
}

void Flows::share_among_all(const std::set<PortId>& touched) {
  // Rates can change only among flows connected, through shared ports, to one that was touched.
  std::vector<PortId> ports;
  std::vector<double> capacities;
  std::unordered_map<PortId, int> index_of;
  const auto reach = [&](PortId port) {
    const auto [place, is_new] = index_of.emplace(port, ports.size());
    if (is_new) {
      ports.push_back(port);
      capacities.push_back(ports_.at(port).capacity);
    }
    return place->second;
  };
  for (const PortId port : touched) reach(port);
  std::map<Id, std::vector<int>> route_of;
  for (std::size_t visited = 0; visited < ports.size();) {
    for (const Id id : ports_.at(ports[visited++]).flows) {
      std::vector<int>& route = route_of[id];
      if (!route.empty()) continue;
      for (const PortId port : flows_.at(id).ports) route.push_back(reach(port));
    }
  }

  std::vector<std::vector<int>> routes;
  routes.reserve(route_of.size());
  double ceiling = 0;
  for (const auto& [id, route] : route_of) ceiling = std::max(ceiling, flows_.at(id).bandwidth);
  for (auto& [id, route] : route_of) {
    // A slower link than the others is a resource that only its own flow uses.
    if (const double own = flows_.at(id).bandwidth; own < ceiling) {
      route.push_back(static_cast<int>(capacities.size()));
      capacities.push_back(own);
    }
    routes.push_back(std::move(route));
  }
  const std::vector<double> rates = max_min_rates(routes, std::move(capacities), ceiling);
  auto rate = rates.begin();
  for (const auto& [id, route] : route_of) set_rate(id, flows_.at(id), *rate++);
}

void Flows::advance(Flow& flow) const {
  const Time elapsed = events_->now() - std::exchange(flow.since, events_->now());
  flow.bits_left = bits_left_after(flow.bits_left, elapsed, flow.rate);
}

void Flows::set_rate(Id id, Flow& flow, double rate) {
  if (rate == flow.rate) return;
  advance(flow);
  flow.rate = rate;
  finish_at(later(events_->now(), sending_time(flow.bits_left, rate)), id, flow);
}

void Flows::finish_at(Time time, Id id, Flow& flow) {
  events_->cancel(flow.finish);
  flow.finish = events_->at(time, Phase::kArrival, flow.from, [this, id] { remove(id).on_sent(); });
}

Flows::Flow Flows::remove(Id id) {
  Flow flow = std::move(flows_.extract(id).mapped());
  events_->cancel(flow.finish);
  if (flow.crowded_port)
    flow.bits_left = ports_.at(*flow.crowded_port).crowd->remove(id, events_->now());
  for (const PortId port : flow.ports) {
    std::set<Id>& users = ports_.at(port).flows;
    users.erase(id);
    if (users.empty()) {
      events_->cancel(ports_.at(port).next_finish);
      ports_.erase(port);
    } else {
      touch(port);
    }
  }
  return flow;
}

std::vector<double> max_min_rates(const std::vector<std::vector<int>>& routes,
                                  std::vector<double> capacities, double ceiling) {
  std::vector<std::vector<std::size_t>> users(capacities.size());
  std::vector<int> unsettled(capacities.size());
  for (std::size_t flow = 0; flow < routes.size(); ++flow) {
    for (const int resource : routes[flow]) {
      users[resource].push_back(flow);
      ++unsettled[resource];
    }
  }
  const auto offer = [&](int resource) {
    return std::pair(capacities[resource] / unsettled[resource], resource);
  };
  std::set<std::pair<double, int>> offers;
  for (int resource = 0; resource < std::ssize(capacities); ++resource) {
    if (unsettled[resource] > 0) offers.insert(offer(resource));
  }

  std::vector<double> rates(routes.size(), ceiling);
  std::vector<bool> settled(routes.size());
  while (!offers.empty() && offers.begin()->first < ceiling) {
    const auto [rate, bottleneck] = offers.extract(offers.begin()).value();
    for (const std::size_t flow : users[bottleneck]) {
      if (settled[flow]) continue;
      settled[flow] = true;
      rates[flow] = rate;
      for (const int other : routes[flow]) {
        if (other == bottleneck) continue;
        offers.erase(offer(other));
        capacities[other] -= rate;
        if (--unsettled[other] > 0) offers.insert(offer(other));
      }
    }
  }
  return rates;
}

}  // namespace starling
