#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "sim/engine/event_queue.h"
#include "sim/network/crowded_port.h"
#include "sim/network/rates.h"

namespace starling {

/// Bits in motion, as fluids. Whenever one starts or ends, those that share a node's capacity with
/// it get new max-min fair rates.
class Flows {
 public:
  using Id = std::uint64_t;
  using CapacityOf = std::function<NodeCapacity(DeviceId)>;

  /// A port with more flows than this becomes a CrowdedPort, if they share nothing else.
  static constexpr std::size_t kCrowd = 128;

  Flows(EventQueue& events, double bandwidth, CapacityOf capacity_of, std::size_t crowd = kCrowd);

  /// `on_sent` runs when the last bit has left. `bandwidth` replaces the usual one for this flow.
  Id start(DeviceId from, std::span<const DeviceId> receivers, std::int64_t bytes,
           std::function<void()> on_sent, std::optional<double> bandwidth = {});
  /// The one that start() will give next.
  Id next_id() const { return last_id_ + 1; }
  void set_bandwidth(Id id, double bandwidth);
  /// Ends a flow early, and returns the whole bytes that it had sent.
  std::int64_t abort(Id id);

 private:
  /// One direction of one node.
  using PortId = std::int64_t;

  struct Port {
    double capacity = 0;
    std::set<Id> flows;
    std::unique_ptr<CrowdedPort> crowd;  ///< If set, it knows how far these flows are.
    EventKey next_finish;                ///< Of the crowd.
  };

  struct Flow {
    DeviceId from = kNobody;
    std::int64_t bytes = 0;
    long double bits_left = 0;  ///< As of `since`.
    Time since = 0;
    double bandwidth = 0;
    double rate = 0;
    std::vector<PortId> ports;
    std::optional<PortId> crowded_port;  ///< If set, the three numbers above are out of date.
    EventKey finish;
    std::function<void()> on_sent;
  };

  void join(Id id, Flow& flow, PortId port, double capacity);
  void touch(PortId port);
  void share();
  void share_among_all(const std::set<PortId>& touched);
  /// The most that its other ports let it have, if it is alone at each of them.
  std::optional<double> limit_apart_from(PortId port, const Flow& flow) const;
  void enter_crowd(PortId port, Id id, Flow& flow, double own_limit);
  void try_to_form_crowd(PortId port);
  void break_up_crowd(PortId port);
  void finish_crowded_flows(PortId port);
  void finish_at(Time time, Id id, Flow& flow);
  void advance(Flow& flow) const;
  void set_rate(Id id, Flow& flow, double rate);
  Flow remove(Id id);

  EventQueue* events_;
  double bandwidth_;
  CapacityOf capacity_of_;
  std::size_t crowd_;
  Id last_id_ = 0;
  std::unordered_map<Id, Flow> flows_;
  std::unordered_map<PortId, Port> ports_;  ///< Only those with a limit and a flow.
  std::set<PortId> touched_;
};

/// Max-min fair rates, by progressive filling (Bertsekas and Gallager, Data Networks, 6.5.2).
/// `routes[f]` lists the resources that flow f uses, as indices into `capacities`. No flow gets
/// more than `ceiling`, which may be infinite.
std::vector<double> max_min_rates(const std::vector<std::vector<int>>& routes,
                                  std::vector<double> capacities, double ceiling);

}  // namespace starling
