#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "sim/dataflow/op.h"

namespace starling {

/// What a run shares with whoever watches it from another thread.
struct RunControl {
  std::atomic<double> progress = 0;  ///< From 0 to 1.
  std::atomic<bool> interrupt = false;
};

/// Sees an executor's values at moments when no op is running.
class SnapshotTaker {
 public:
  virtual ~SnapshotTaker() = default;
  virtual bool is_due() = 0;
  /// Every submitted op has finished but these.
  virtual void take_snapshot(std::vector<std::uint64_t> unfinished) = 0;
};

/// The data plane. Every executor gives the same values, since ops are pure.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Takes ops in id order; their inputs come from these or earlier ones. May block to bound the
  /// work that is queued.
  virtual void submit(std::vector<std::unique_ptr<Op>> ops) = 0;
  /// Whether the ops that it is given together are computed together, which can change rounding.
  virtual bool batches() const { return false; }
  virtual bool is_ready(const Slot& slot) = 0;
  /// Afterwards the slot has its data or its failure.
  virtual void wait(Slot& slot) = 0;
  /// Hears that the control plane used a value's data.
  virtual void note_read(Slot& /*slot*/) {}
  /// Gives the snapshot taker its turn if that is due, then throws if the run is interrupted.
  virtual void poll() = 0;
  /// The same, for a turn that cannot be put off.
  virtual void poll_now() { poll(); }

  using ValueSink = std::function<void(std::uint64_t id, std::string_view bytes)>;
  /// A snapshot's way to its values, for an executor that does not keep them in their slots.
  virtual void save_values(const Backend& backend, std::span<const std::shared_ptr<Slot>> slots,
                           const ValueSink& sink) {
    for (const auto& slot : slots) sink(slot->id, backend.save(slot->data));
  }
  /// The data for a slot, from bytes that last as long as `storage`.
  virtual std::any restore(const Backend& backend, std::string_view bytes,
                           const std::shared_ptr<const void>& /*storage*/) const {
    return backend.load(bytes);
  }

  void set_snapshot_taker(SnapshotTaker* snapshot_taker) { snapshot_taker_ = snapshot_taker; }

 protected:
  /// poll() for an executor that runs ops on the caller's thread, and has `left` to go.
  void poll_between_ops(const RunControl& control, std::span<const std::unique_ptr<Op>> left) {
    const bool interrupted = control.interrupt;
    if (wants_cut(interrupted)) snapshot_taker_->take_snapshot(ids_of(left));
    if (interrupted) throw Interrupted();
  }
  bool wants_cut(bool interrupted) const {
    return snapshot_taker_ != nullptr && (interrupted || snapshot_taker_->is_due());
  }
  static std::vector<std::uint64_t> ids_of(std::span<const std::unique_ptr<Op>> ops) {
    std::vector<std::uint64_t> ids;
    for (const auto& op : ops) ids.push_back(op->id);
    return ids;
  }

  SnapshotTaker* snapshot_taker_ = nullptr;
};

/// The reference: runs each op on the caller's thread, in id order.
std::unique_ptr<Executor> make_serial_executor(const Backend& backend, RunControl& control);

/// Runs independent ops on `threads` threads. Ops that run ahead of their turn may together hold
/// `look_ahead_bytes` more than the serial executor would.
std::unique_ptr<Executor> make_pool_executor(const Backend& backend, RunControl& control,
                                             int threads, std::int64_t look_ahead_bytes);

/// Passes everything on to another back end, for those that change only a little of it.
class BackendWrapper : public Backend {
 public:
  explicit BackendWrapper(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  std::vector<std::any> run(OpCall& call) const override { return inner_->run(call); }
  std::string save(const std::any& value) const override { return inner_->save(value); }
  std::any load(std::string_view bytes) const override { return inner_->load(bytes); }
  std::int64_t spillable_bytes(const std::any& value) const override {
    return inner_->spillable_bytes(value);
  }
  std::vector<std::string> new_definitions() override { return inner_->new_definitions(); }
  void define(std::string_view definition) override { inner_->define(definition); }
  Batching* batching() override { return inner_->batching(); }

 protected:
  std::unique_ptr<Backend> inner_;
};

}  // namespace starling
