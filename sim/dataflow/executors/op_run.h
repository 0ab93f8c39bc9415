#pragma once

#include <any>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "sim/dataflow/op.h"

namespace starling {

/// One op on its way through an executor. The constructor and publish() touch slots, so a threaded
/// executor holds its lock for them, but not for compute().
class OpRun {
 public:
  explicit OpRun(Op& op);

  void compute(const Backend& backend);
  /// See OpCall::next. `next` must stay where it is until this one has been computed.
  void precede(const OpRun& next) { call_.next = next.failure_ ? nullptr : &next.call_; }
  void precede(const OpCall& next) { call_.next = &next; }
  /// See OpCall::owner and OpCall::op_id.
  void place_in_batch(Batching& owner, std::uint64_t number);
  /// Computes ops of one kind, which have been placed, on the back end of the first.
  static void compute_together(std::span<OpRun> runs);
  /// Keeps the op from being computed, unless an input has already failed.
  void fail(const std::exception& error);
  /// The earliest failure among the inputs that it runs without. It is blamed if the op diverges.
  const std::shared_ptr<const Failure>& outvoted() const { return outvoted_; }
  /// Fills the outputs and lets go of the inputs. Returns the bytes of the inputs that this freed.
  std::int64_t publish();

 private:
  void accept(std::vector<std::any> results);

  Op* op_;
  OpCall call_;
  std::vector<std::any> results_;
  std::shared_ptr<const Failure> failure_;
  std::shared_ptr<const Failure> outvoted_;
};

/// For a loop over ops that has these `left`. In a crowd, they and their slots have left the cache
/// since they were made.
void fetch_ahead(std::span<const std::unique_ptr<Op>> left);

}  // namespace starling
