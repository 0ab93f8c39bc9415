#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "sim/base/invariant.h"
#include "sim/base/random.h"
#include "sim/engine/event_queue.h"
#include "sim/engine/recycling.h"
#include "sim/engine/slab.h"
#include "sim/network/flows.h"
#include "sim/network/radio_channel.h"
#include "sim/network/traffic.h"

namespace starling {

struct NetworkSettings {
  double bandwidth = kUnlimited;  ///< Bits a second in each direction of each link.
  Time latency = 0;
  double loss = 0;  ///< The chance that a message is lost whole.
};

/// Links between nodes, and the count of every byte on them. docs/network.md gives the model.
class Network {
 public:
  using LinkId = SlabKey;

  Network(EventQueue& events, const NetworkSettings& settings, int nodes, std::uint64_t seed,
          Flows::CapacityOf capacity_of, std::size_t crowd = Flows::kCrowd);

  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  /// The nodes from `first_server` on are servers, and a link between two of them has these
  /// settings.
  void set_backhaul(DeviceId first_server, const NetworkSettings& settings) {
    first_server_ = first_server;
    backhaul_ = settings;
  }

  /// From now on, broadcasts and the links of contacts go by radio.
  void use_radio(RadioModel model, RadioChannel::Places places) {
    radio_.emplace(*events_, flows_, std::move(model), std::move(places), settings_.bandwidth);
  }
  /// Null unless there is one.
  RadioChannel* radio() { return radio_ ? &*radio_ : nullptr; }

  void on_transfer(std::function<void(const Transfer&)> observer);

  /// If `bytes_sent` is given, each end's gains what that end puts on the air.
  LinkId open(DeviceId a, DeviceId b, std::array<std::int64_t*, 2> bytes_sent = {},
              bool by_radio = false);
  /// Queues a message behind those going the same way. `on_arrival` learns whether it came intact;
  /// it is not called if the link closes first.
  void send(LinkId link, DeviceId from, const Packet& packet, const auto& on_arrival) {
    Direction& direction = direction_of(link, from);
    direction.queued.emplace_back(packet, on_arrival);
    if (direction.queued.size() == 1) start_next(direction);
  }
  /// Cuts what is on the air and drops what has not begun.
  void close(LinkId link);
  void close_all();

  struct Broadcast {
    DeviceId from = kNobody;
    std::vector<DeviceId> audience;
    Time until = kNever;  ///< The last of the audience leaves then, which cuts it.
    Packet packet;
    std::function<bool(DeviceId)> still_listens;  ///< Asked of each when the last bit arrives.
    std::function<void(const Transfer&)> on_end;
  };
  /// Sends one message to several nodes at once, at a rate that suits them all.
  void broadcast(Broadcast broadcast);
  void cut_broadcasts(DeviceId from);

  /// From the first bit leaving to the last arriving, if nothing else is in the way.
  Time free_transfer_time(DeviceId from, DeviceId to, std::int64_t bytes, bool by_radio = false);
  /// What a link to this node will need, for prefetching.
  std::span<const std::byte> memory_of(DeviceId node) const {
    return std::as_bytes(std::span(&nodes_[node], 1));
  }

  const Traffic& traffic() const { return traffic_; }
  const NodeTraffic& traffic(DeviceId node) const { return nodes_[node].traffic; }
  /// For how long at least one message of a node has been on its way, up to the last that ended.
  Time time_sending(DeviceId node) const { return nodes_[node].time_sending; }

 private:
  struct Message {
    Packet packet;
    Callback<bool> on_arrival;
    Time start = 0;
    Time sent = 0;  ///< When its last bit leaves.
    EventKey arrival;
  };

  struct Direction {
    DeviceId from = kNobody;
    DeviceId to = kNobody;
    /// Nothing can change its rate, so a message's arrival is known when the message starts.
    bool has_fixed_rate = false;
    bool by_radio = false;
    std::int64_t* bytes_sent = nullptr;
    detail::RecycledList<Message> queued;  ///< Their arrivals are not known yet.
    Flows::Id flow = 0;                    ///< That of the first of them, unless the rate is fixed.
    EventKey next_start;                   ///< Of the first of them, if the rate is fixed.
    detail::RecycledList<Message> arriving;
  };

  struct Link : detail::Recycled {
    std::array<Direction, 2> directions;
  };

  struct OnAir {
    Broadcast broadcast;
    Time start = 0;
    Flows::Id flow = 0;  ///< 0 once the last bit has left.
    EventKey arrival;
    EventKey cut;
  };
  static constexpr double kNotAsked = -1;
  struct NodeState {
    NodeTraffic traffic;
    std::int64_t loss_draws = 0;
    int messages_on_their_way = 0;
    Time sending_since = 0;
    Time time_sending = 0;
    NodeCapacity capacity{.uplink = kNotAsked};
  };

  /// It is asked for once, since an answer may take a random draw.
  const NodeCapacity& capacity(DeviceId node);
  Direction& direction_of(LinkId link, DeviceId from);
  bool is_backhaul(DeviceId a, DeviceId b) const { return std::min(a, b) >= first_server_; }
  const NetworkSettings& settings_between(DeviceId a, DeviceId b) const {
    return is_backhaul(a, b) ? backhaul_ : settings_;
  }
  Flows::Id start_flow(DeviceId from, std::span<const DeviceId> receivers, std::int64_t bytes,
                       bool by_radio, std::function<void()> on_sent);
  std::int64_t abort_flow(Flows::Id flow, bool by_radio) {
    return by_radio ? radio_->abort(flow) : flows_.abort(flow);
  }
  void begin_sending(DeviceId node);
  void end_sending(DeviceId node);
  void finish(const Direction& direction, const Message& message, std::int64_t bytes,
              Outcome outcome);
  void start_next(Direction& direction);
  void schedule_arrival(Direction& direction, Time sent);
  std::uint64_t arrival_order(Time sent, DeviceId from) const;
  void arrive(Direction& direction);
  void end_broadcast(std::uint64_t id, bool arrived);
  bool draw_loss(DeviceId sender, double chance);
  void record(const Transfer& transfer);

  EventQueue* events_;
  NetworkSettings settings_;
  DeviceId first_server_ = std::numeric_limits<DeviceId>::max();
  NetworkSettings backhaul_;
  RandomKey loss_key_;
  Flows::CapacityOf capacity_of_;
  Flows flows_;
  std::optional<RadioChannel> radio_;
  SendingTimes sending_times_;
  bool allows_fixed_rates_;
  Slab<std::unique_ptr<Link>> links_;
  std::uint64_t last_broadcast_ = 0;
  std::map<std::uint64_t, OnAir> broadcasts_;
  std::set<std::pair<DeviceId, std::uint64_t>> broadcasts_by_sender_;
  Traffic traffic_;
  std::vector<NodeState> nodes_;
  std::vector<std::function<void(const Transfer&)>> observers_;
};

inline const NodeCapacity& Network::capacity(DeviceId node) {
  NodeCapacity& known = nodes_[node].capacity;
  if (known.uplink == kNotAsked) known = capacity_of_(node);
  return known;
}

inline Network::Direction& Network::direction_of(LinkId link, DeviceId from) {
  const std::unique_ptr<Link>* open = links_.find(link);
  invariant(open != nullptr, "messages are sent only on open links");
  return (*open)->directions[(*open)->directions[0].from == from ? 0 : 1];
}

inline Time Network::free_transfer_time(DeviceId from, DeviceId to, std::int64_t bytes,
                                        bool by_radio) {
  const NetworkSettings& link = settings_between(from, to);
  double rate = std::min(link.bandwidth, std::min(capacity(from).uplink, capacity(to).downlink));
  if (by_radio) rate = std::min(rate, radio_->free_rate(from, to));
  return later(sending_times_.of(bytes, rate), link.latency);
}

}  // namespace starling
