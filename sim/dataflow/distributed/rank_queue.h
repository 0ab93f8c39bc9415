#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <queue>

#include "sim/dataflow/distributed/rank_messages.h"

namespace starling {

/// One rank's steps, and which of them may start. The oldest unfinished step always may; any other
/// is charged for the memory that it adds until all older ones have finished. All ranks have their
/// steps in one common order, so some rank can always go on.
class RankQueue {
 public:
  using Action = rank_protocol::Step::Action;

  struct Step {
    Action action{};
    /// A move has one too, with the value as its input or its output.
    std::vector<std::unique_ptr<Op>> ops;
    rank_protocol::Move move;
    std::size_t place = 0;
    int missing = 0;  ///< Inputs, and for a move the other end's message.
    std::int64_t charge = 0;
    std::int64_t bytes_made = 0;
    bool is_wanted = false;
    bool is_finished = false;
    rank_protocol::Fault fault;  ///< What has been delivered.
    std::string body;
  };

  /// How to come by a value. If it has not been wanted yet, only its `source` has it.
  struct Trace {
    std::shared_ptr<Slot> slot;
    std::optional<int> source;
  };

  explicit RankQueue(std::int64_t look_ahead_bytes) : budget_(look_ahead_bytes) {}

  void add(rank_protocol::Orders orders);
  void note_want(std::uint64_t move);
  void note_delivery(rank_protocol::Delivery delivery, std::string body);

  /// Each of these starts a step, or gives null.
  Step* next_to_want();
  Step* next_move();
  Step* next_computation();
  /// Tells the steps that wait for it.
  void note_ready(Slot& slot);
  void finish(Step& step, std::int64_t bytes_freed);

  /// Null if the leader has dropped it.
  std::shared_ptr<Slot> held(std::uint64_t value) const;
  /// By id, the values that unfinished steps read or receive.
  boost::unordered_flat_map<std::uint64_t, Trace> values_in_use() const;

 private:
  using SlotsById = boost::unordered_flat_map<std::uint64_t, std::shared_ptr<Slot>>;

  Step& at(std::size_t place) { return steps_[place - first_place_]; }
  void add_input(Step& step, const std::shared_ptr<Slot>& input);
  void add_computation(Step& step, std::vector<rank_protocol::OrderedOp> ops,
                       const SlotsById& copies);
  void supply(Step& step);

  std::int64_t budget_;
  std::deque<Step> steps_;  ///< From the oldest unfinished one on.
  std::size_t first_place_ = 0;
  SlotsById held_;
  boost::unordered_flat_set<std::uint64_t> made_by_newest_;  ///< While a window is being added.
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> computable_;
  std::deque<std::size_t> unwanted_;
  std::deque<std::size_t> movable_;
  boost::unordered_flat_map<std::uint64_t, std::size_t> place_of_move_;
  boost::unordered_flat_set<std::uint64_t> early_wants_;  ///< They came before their orders.
  std::int64_t computed_ahead_ = 0;
  std::int64_t wanted_ahead_ = 0;
};

}  // namespace starling
