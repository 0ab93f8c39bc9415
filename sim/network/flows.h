#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <set>
#include <unordered_map>
#include <vector>

#include <span>
#include "sim/engine/event_queue.h"

namespace starling {

inline constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// A node's own limits in bits a second, shared by all its links.
struct NodeCapacity {
  double uplink = kUnlimited;
  double downlink = kUnlimited;
};

/// The time that `bits` take at `rate`, to the nearest nanosecond.
Time sending_time(long double bits, double rate);

/// Bits in motion, as fluids. Whenever one starts or ends, those that share a node's capacity with
/// it get new max-min fair rates.
class Flows {
 public:
  using Id = std::uint64_t;
  using CapacityOf = std::function<NodeCapacity(DeviceId)>;

  Flows(EventQueue& events, double bandwidth, CapacityOf capacity_of);

  /// The rate between two nodes that do nothing else.
  double free_rate(DeviceId from, DeviceId to) const;

  /// `on_sent` runs when the last bit has left.
  Id start(DeviceId from, std::span<const DeviceId> receivers, std::int64_t bytes,
           std::function<void()> on_sent);
  /// Ends a flow early, and returns the whole bytes that it had sent.
  std::int64_t abort(Id id);

 private:
  /// One direction of one node.
  using PortId = std::int64_t;

  struct Port {
    double capacity = 0;
    std::set<Id> flows;
  };

  struct Flow {
    DeviceId from = kNobody;
    std::int64_t bytes = 0;
    long double bits_left = 0;  ///< As of `since`.
    Time since = 0;
    double rate = 0;
    std::vector<PortId> ports;
    EventKey finish;
    std::function<void()> on_sent;
  };

  void join(Id id, Flow& flow, PortId port, double capacity);
  void touch(PortId port);
  void share();
  void advance(Flow& flow) const;
  void set_rate(Id id, Flow& flow, double rate);
  Flow remove(Id id);

  EventQueue* events_;
  double bandwidth_;
  CapacityOf capacity_of_;
  Id last_id_ = 0;
  std::unordered_map<Id, Flow> flows_;
  std::unordered_map<PortId, Port> ports_;  ///< Only those with a limit and a flow.
  std::set<PortId> touched_;
};

}  // namespace starling
