#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <optional>

#include "sim/dataflow/distributed/placement/placer.h"
#include "sim/dataflow/distributed/rank_messages.h"
#include "sim/dataflow/distributed/remote_value.h"

namespace starling {

struct SplitSettings {
  Roles roles;
  std::function<double(const Op&)> seconds_of;  ///< A guess, of which only the ratios matter.
  std::int64_t block_bytes = 1;                 ///< See Placer.
  std::optional<std::int64_t> window_bytes;     ///< Set if the ranks batch.
};

/// How much went from one rank to another for ops to read.
struct Moves {
  std::int64_t values = 0;
  std::int64_t bytes = 0;
};

/// Turns ops into each rank's orders.
class Dispatcher {
 public:
  Dispatcher(Transport& transport, SplitSettings settings, Moves& moves);

  /// Sends the orders, and returns each op's rank. The caller must keep an op until it is done.
  std::vector<int> dispatch(std::span<const std::unique_ptr<Op>> ops);
  /// Call it before an op that is done is destroyed.
  static void retire(const Op& op);
  /// A value that the leader itself is to deliver, and the rank that wants it.
  std::pair<std::shared_ptr<Slot>, int> take_offer(std::uint64_t move);

 private:
  /// A stretch of ops, with the slots that its window stands for.
  struct Stretch {
    std::span<const std::unique_ptr<Op>> ops;
    OpWindow window;
    std::vector<const std::shared_ptr<Slot>*> slots;
  };

  Stretch window_from(std::span<const std::unique_ptr<Op>> ops) const;
  std::vector<rank_protocol::Orders> orders_for(const Stretch& stretch, const Placement& placement);
  void add_move(const std::shared_ptr<Slot>& slot, int from, int to,
                std::vector<rank_protocol::Orders>& orders);
  void note_remote_value(const Stretch& stretch, const Placement& placement);

  Transport* transport_;
  SplitSettings settings_;
  Moves* moves_;
  Placer placer_;
  std::shared_ptr<Drops> drops_ = std::make_shared<Drops>();
  boost::unordered_flat_map<std::uint64_t, std::pair<std::shared_ptr<Slot>, int>> offers_;
};

}  // namespace starling
