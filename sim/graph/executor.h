#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "sim/graph/op.h"

namespace starling {

/// What a run shares with whoever watches it from another thread.
struct Watch {
  std::atomic<double> progress = 0;  ///< From 0 to 1.
  std::atomic<bool> interrupt = false;

  void throw_if_interrupted() const {
    if (interrupt.load(std::memory_order_relaxed)) throw Interrupted();
  }
};

/// The data plane. Every executor gives the same values, since ops are pure.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Takes ops in id order; their inputs come from these or earlier ones. May block to bound the
  /// work that is queued.
  virtual void submit(std::vector<std::unique_ptr<Op>> ops) = 0;
  virtual bool is_ready(const Slot& slot) = 0;
  virtual void wait(const Slot& slot) = 0;
};

/// The reference: runs each op on the caller's thread, in id order.
std::unique_ptr<Executor> make_serial_executor(const Backend& backend, Watch& watch);

/// Runs independent ops on `threads` threads. Ops that run ahead of their turn may together hold
/// `look_ahead_bytes` more than the serial executor would.
std::unique_ptr<Executor> make_pool_executor(const Backend& backend, Watch& watch, int threads,
                                             std::int64_t look_ahead_bytes);

}  // namespace starling
