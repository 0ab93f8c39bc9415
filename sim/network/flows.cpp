#include "sim/network/flows.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "sim/network/fair_share.h"

namespace starling {

Time sending_time(long double bits, double rate) {
  if (std::isinf(rate)) return 0;
  const long double nanoseconds = bits * kSecond / rate;
  return nanoseconds < kLongestTime ? std::llround(nanoseconds) : kNever;
}

Flows::Flows(EventQueue& events, double bandwidth, CapacityOf capacity_of)
    : events_(&events), bandwidth_(bandwidth), capacity_of_(std::move(capacity_of)) {}

double Flows::free_rate(DeviceId from, DeviceId to) const {
  return std::min({bandwidth_, capacity_of_(from).uplink, capacity_of_(to).downlink});
}

Flows::Id Flows::start(DeviceId from, std::span<const DeviceId> receivers, std::int64_t bytes,
                       std::function<void()> on_sent) {
  const Id id = ++last_id_;
  Flow& flow = flows_[id] = {.from = from,
                             .bytes = bytes,
                             .bits_left = 8.0L * bytes,
                             .since = events_->now(),
                             .on_sent = std::move(on_sent)};
  join(id, flow, PortId{2} * from, capacity_of_(from).uplink);
  for (const DeviceId to : receivers)
    join(id, flow, (PortId{2} * to) + 1, capacity_of_(to).downlink);
  if (flow.ports.empty()) set_rate(id, flow, bandwidth_);
  return id;
}

std::int64_t Flows::abort(Id id) {
  Flow flow = remove(id);
  advance(flow);
  // Rounding in the rate must not turn a whole number of bytes into the next one up.
  constexpr long double kSlackBytes = 1e-6L;
  return flow.bytes - static_cast<std::int64_t>(std::ceil((flow.bits_left / 8) - kSlackBytes));
}

void Flows::join(Id id, Flow& flow, PortId port, double capacity) {
  if (std::isinf(capacity)) return;
  ports_[port].capacity = capacity;
  ports_[port].flows.insert(id);
  flow.ports.push_back(port);
  touch(port);
}

void Flows::touch(PortId port) {
  if (touched_.empty()) events_->at(events_->now(), Phase::kSharing, kNobody, [this] { share(); });
  touched_.insert(port);
}

void Flows::share() {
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
  for (const PortId port : std::exchange(touched_, {})) {
    if (ports_.contains(port)) reach(port);
  }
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
  for (auto& [id, route] : route_of) routes.push_back(std::move(route));
  const std::vector<double> rates = max_min_rates(routes, std::move(capacities), bandwidth_);
  auto rate = rates.begin();
  for (const auto& [id, route] : route_of) set_rate(id, flows_.at(id), *rate++);
}

void Flows::advance(Flow& flow) const {
  const Time elapsed = events_->now() - std::exchange(flow.since, events_->now());
  if (elapsed == 0) return;
  const long double sent = static_cast<long double>(elapsed) * flow.rate / kSecond;
  flow.bits_left = std::max(0.0L, flow.bits_left - sent);
}

void Flows::set_rate(Id id, Flow& flow, double rate) {
  if (rate == flow.rate) return;
  advance(flow);
  flow.rate = rate;
  events_->cancel(flow.finish);
  flow.finish = events_->at(later(events_->now(), sending_time(flow.bits_left, rate)),
                            Phase::kArrival, flow.from, [this, id] { remove(id).on_sent(); });
}

Flows::Flow Flows::remove(Id id) {
  Flow flow = std::move(flows_.extract(id).mapped());
  events_->cancel(flow.finish);
  for (const PortId port : flow.ports) {
    std::set<Id>& users = ports_.at(port).flows;
    users.erase(id);
    if (users.empty()) {
      ports_.erase(port);
    } else {
      touch(port);
    }
  }
  return flow;
}

}  // namespace starling
