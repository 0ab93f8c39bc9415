#pragma once

#include <any>
#include <boost/container/small_vector.hpp>
#include <cstdint>

#include <memory>
#include <utility>
#include <vector>

#include <optional>
#include "sim/dataflow/executor.h"
#include "sim/dataflow/op.h"

namespace starling {

class Value;

namespace detail {
/// The same value, with the mark set or cleared. Only the source of private data sets it, and only
/// a privacy mechanism or an observer clears it.
Value marked(Value value, bool is_private);
}  // namespace detail

/// A handle to an immutable value that may not have been computed yet.
class Value {
 public:
  Value() = default;

  explicit operator bool() const { return id() != 0; }
  /// Equal ids mean the same value.
  std::uint64_t id() const { return id_and_mark_ >> 1U; }
  /// Whether it derives from private data. All that is computed from such a value is private too.
  bool is_private() const { return (id_and_mark_ & 1U) != 0; }
  /// Says that it will soon be copied or given to an op. This only affects the processor's cache.
  void prefetch() const {
    if (slot_) prefetch_slot();
  }

 private:
  friend class Dataflow;
  friend Value detail::marked(Value value, bool is_private);

  void prefetch_slot() const;
  void set(std::uint64_t id, bool is_private) {
    id_and_mark_ = (id << 1U) | (is_private ? 1U : 0U);
  }

  std::uint64_t id_and_mark_ = 0;
  std::shared_ptr<Slot> slot_;  ///< Null in a dry run.
};

using OpInputs = boost::container::small_vector<const Value*, 4>;

/// The control plane's side of the value graph. Ops wait here until something needs them, so a
/// value that nobody reads is not computed, and one with a single reader left is reused in place.
class Dataflow {
 public:
  /// The most ops that wait. Past it the oldest live ones run whether or not they are needed.
  static constexpr std::size_t kWindow = std::size_t{1} << 16U;
  /// A run that has filled the window with small ops goes on with this many. Its ops then stay in
  /// the cache from when they are made until they run.
  static constexpr std::size_t kShortWindow = 2048;

  /// `origin` says who is acting now. Without an executor this is a dry run: ops only get ids.
  Dataflow(Executor* executor, const Origin& origin) : executor_(executor), origin_(&origin) {}

  bool is_dry() const { return executor_ == nullptr; }
  /// Whether the next op that is added has others computed first, which may take long.
  bool is_full() const { return waiting_ >= most_waiting_; }
  void set_progress(double progress) { progress_ = progress; }
  /// Until it is reset, failures of new ops name this device, whoever is acting.
  void set_subject(std::optional<DeviceId> device) { subject_ = device; }

  /// While this is set, new ops are observations. They need no request: each runs once its inputs
  /// have been computed for other reasons. So they change neither what else runs, nor when.
  void set_observing(bool observing) { observing_ = observing || is_left_to_observers_; }
  /// Says that only observers are left, and so releases all the ops that still wait.
  void leave_to_observers();

  /// See Executor::poll.
  void poll() {
    if (!is_dry()) executor_->poll();
  }

  /// Returns one handle for each of `output_bytes`, which estimate the memory they will take.
  std::vector<Value> add(OpCode code, OpArguments arguments, const std::vector<Value>& inputs,
                         const std::vector<std::int64_t>& output_bytes);
  /// The same, into `outputs`.
  void add(OpCode code, OpArguments arguments, const OpInputs& inputs,
           std::span<const std::int64_t> output_bytes, std::span<Value> outputs);
  /// Gives an op's outputs their ids and marks, which is all that add() does in a dry run.
  void name_outputs(OpCode code, const OpInputs& inputs, std::span<Value> outputs) {
    bool is_private = false;
    for (const Value* input : inputs) {
      if (!*input) throw std::logic_error("op " + name_of(code) + " was given an empty handle");
      is_private = is_private || input->is_private();
    }
    for (Value& output : outputs) output.set(++last_id_, is_private);
  }

  /// Starts computing the values, without waiting.
  void request(const std::vector<Value>& values);
  /// Whether a requested value can be read without waiting.
  bool is_ready(const Value& value) const { return executor_->is_ready(*value.slot_); }
  /// Throws the RunError of the earliest op that failed on the way to any of the values.
  void wait(const std::vector<Value>& values);
  /// Waits for one value, and returns it. It throws for one that is private.
  const std::any& read(const Value& value);
  /// The same for the simulator's own records, which no device sees, so it takes any value.
  const std::any& observe(const Value& value);

 private:
  void release(std::vector<std::unique_ptr<Op>> ops);
  std::unique_ptr<Op> take(Op& op);
  void add_ready_observations(std::vector<std::unique_ptr<Op>>& ops);
  void drop_dead_ops();
  void add_ops_that_free_memory(std::vector<std::unique_ptr<Op>>& ops);
  void shrink_window();
  const Op* waiting_twin(OpCode code, const OpArguments& arguments, const OpInputs& inputs) const;

  Executor* executor_;
  const Origin* origin_;
  double progress_ = 0;
  std::optional<DeviceId> subject_;
  std::uint64_t last_id_ = 0;
  std::size_t released_since_sweep_ = 0;
  std::vector<std::unique_ptr<Op>> window_;  ///< In id order, with gaps where ops have left.
  std::size_t waiting_ = 0;                  ///< Observations are not counted.
  std::size_t most_waiting_ = kWindow;
  bool observing_ = false;
  bool is_left_to_observers_ = false;
};

}  // namespace starling
