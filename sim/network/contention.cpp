#include "sim/network/contention.h"

#include <algorithm>
#include <array>

namespace starling {
namespace {

/// Returns whether the device has thereby come or gone.
bool count_reason(boost::unordered_flat_map<DeviceId, int>& devices, DeviceId device, int step) {
  const int reasons = devices[device] += step;
  if (reasons == 0) devices.erase(device);
  return reasons == std::max(step, 0);
}

}  // namespace

void Contention::advance_to(Time now) {
  while (!partings_.empty() && partings_.first().time <= now) {
    const Parting parting = partings_.pop();
    count_neighbour(parting.a, parting.b, -1);
    count_neighbour(parting.b, parting.a, -1);
  }
}

void Contention::add_contact(DeviceId a, DeviceId b, Time until) {
  count_neighbour(a, b, 1);
  count_neighbour(b, a, 1);
  partings_.push({until, a, b});
}

void Contention::count_neighbour(DeviceId device, DeviceId neighbour, int step) {
  if (!count_reason(neighbours_[device], neighbour, step)) return;
  for (const FlowId id : flows_at(device)) {
    Devices& heard = flows_.at(id).heard;
    if (!count_reason(heard, neighbour, step)) continue;
    const auto is_heard_anyway = [&](DeviceId end) {
      return end != neighbour && heard.contains(end);
    };
    for (const FlowId other : flows_at(neighbour)) {
      if (std::ranges::none_of(ends_of(other), is_heard_anyway)) count_sharer(id, step);
    }
  }
}

void Contention::count_sharer(FlowId id, int step) {
  flows_.at(id).sharers += step;
  changed_.insert(id);
}

void Contention::add_flow(FlowId id, std::vector<DeviceId> ends) {
  Devices heard = in_range_of(ends);
  const std::vector<FlowId> others = flows_at(heard);
  for (const FlowId other : others) count_sharer(other, 1);
  for (const DeviceId end : ends) flows_at_[end].push_back(id);
  flows_[id] = {std::move(ends), std::move(heard)};
  count_sharer(id, static_cast<int>(others.size()) + 1);
}

std::vector<Contention::FlowId> Contention::remove_flow(FlowId id) {
  for (const DeviceId end : ends_of(id)) {
    std::erase(flows_at_.at(end), id);
    if (flows_at_.at(end).empty()) flows_at_.erase(end);
  }
  std::vector<FlowId> others = sharers_of(id);
  for (const FlowId other : others) count_sharer(other, -1);
  flows_.erase(id);
  changed_.erase(id);
  return others;
}

int Contention::read_count(FlowId id) {
  changed_.erase(id);
  return flows_.at(id).sharers;
}

/// Few flows have changed in a dense crowd, and few are in range in a wide one.
std::vector<Contention::FlowId> Contention::changed_near(DeviceId a, DeviceId b) const {
  std::vector<FlowId> found;
  if (changed_.size() > neighbours_.at(a).size() + neighbours_.at(b).size()) {
    found = flows_at(in_range_of(std::array{a, b}));
    std::erase_if(found, [this](FlowId id) { return !changed_.contains(id); });
    return found;
  }
  for (const FlowId id : changed_) {
    const Devices& heard = flows_.at(id).heard;
    if (heard.contains(a) || heard.contains(b)) found.push_back(id);
  }
  std::ranges::sort(found);
  return found;
}

Contention::Devices Contention::in_range_of(std::span<const DeviceId> devices) const {
  Devices found;
  for (const DeviceId device : devices) {
    ++found[device];
    const auto near = neighbours_.find(device);
    if (near == neighbours_.end()) continue;
    for (const auto& [neighbour, contacts] : near->second) ++found[neighbour];
  }
  return found;
}

std::span<const Contention::FlowId> Contention::flows_at(DeviceId device) const {
  const auto found = flows_at_.find(device);
  return found == flows_at_.end() ? std::span<const FlowId>() : found->second;
}

std::vector<Contention::FlowId> Contention::flows_at(const Devices& devices) const {
  // A broadcast has many ends, so most are met many times.
  boost::unordered_flat_set<FlowId> distinct;
  for (const auto& [device, reasons] : devices) {
    for (const FlowId id : flows_at(device)) distinct.insert(id);
  }
  std::vector<FlowId> found(distinct.begin(), distinct.end());
  std::ranges::sort(found);
  return found;
}

}  // namespace starling
