#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <span>
#include <vector>

#include "sim/base/time.h"
#include "sim/engine/heap.h"

namespace starling {

/// Counts each flow's sharers: the flows, itself among them, that have an end at one of its own or
/// within range of one. The counts are kept up to date, so a contact touches only the flows of its
/// two devices, however dense the crowd.
class Contention {
 public:
  using FlowId = std::uint64_t;

  /// Parts the devices whose time in range has ended by now.
  void advance_to(Time now);
  void add_contact(DeviceId a, DeviceId b, Time until);
  void add_flow(FlowId id, std::vector<DeviceId> ends);
  /// Returns the flows that it shared with, in rising order.
  std::vector<FlowId> remove_flow(FlowId id);

  const std::vector<DeviceId>& ends_of(FlowId id) const { return flows_.at(id).ends; }
  /// In rising order.
  std::vector<FlowId> sharers_of(FlowId id) const { return flows_at(flows_.at(id).heard); }
  /// How many they are. The flow counts as unchanged from now on.
  int read_count(FlowId id);
  /// The flows in range of either device whose counts have changed since they were read, in rising
  /// order.
  std::vector<FlowId> changed_near(DeviceId a, DeviceId b) const;

 private:
  /// Devices, each with the number of reasons for which it is among them.
  using Devices = boost::unordered_flat_map<DeviceId, int>;

  struct Flow {
    std::vector<DeviceId> ends;
    Devices heard;  ///< Its ends, and their neighbours.
    int sharers = 0;
  };

  struct Parting {
    Time time;
    DeviceId a;
    DeviceId b;

    bool operator>(const Parting& other) const { return time > other.time; }
  };

  /// `step` is 1 as a contact starts, and -1 as it ends.
  void count_neighbour(DeviceId device, DeviceId neighbour, int step);
  void count_sharer(FlowId id, int step);
  Devices in_range_of(std::span<const DeviceId> devices) const;
  std::span<const FlowId> flows_at(DeviceId device) const;
  std::vector<FlowId> flows_at(const Devices& devices) const;

  boost::unordered_flat_map<FlowId, Flow> flows_;
  boost::unordered_flat_map<DeviceId, std::vector<FlowId>> flows_at_;
  boost::unordered_flat_map<DeviceId, Devices> neighbours_;
  Heap<Parting> partings_;
  boost::unordered_flat_set<FlowId> changed_;
};

}  // namespace starling
