#pragma once

#include <mutex>
#include <utility>

#include "sim/dataflow/op.h"

namespace starling {

/// The values that no handle refers to any more, and that their ranks have yet to hear of. Python
/// may let go of a handle on any thread.
class Drops {
 public:
  void add(int rank, std::uint64_t value) {
    const std::scoped_lock lock(mutex_);
    dropped_.emplace_back(rank, value);
  }
  std::vector<std::pair<int, std::uint64_t>> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(dropped_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<int, std::uint64_t>> dropped_;
};

/// What the leader knows of a value that a rank makes. The rank keeps the value for as long as this
/// lives, unless it is dropped sooner.
class RemoteValue final : public SlotNote {
 public:
  RemoteValue(std::uint64_t value, int home, std::shared_ptr<Drops> drops)
      : rank(home), value_(value), drops_(std::move(drops)) {}
  ~RemoteValue() override { drop(); }
  RemoteValue(const RemoteValue&) = delete;
  RemoteValue& operator=(const RemoteValue&) = delete;

  /// Null if the leader has the value from a checkpoint, or if its op has not been placed yet.
  static RemoteValue* of(const Slot& slot) { return static_cast<RemoteValue*>(slot.note.get()); }

  void drop() {
    if (const auto drops = std::exchange(drops_, nullptr)) drops->add(rank, value_);
  }
  bool is_dropped() const { return drops_ == nullptr; }

  int rank;
  int uses_by_placed_ops = 0;  ///< Those that have finished are not counted.

 private:
  std::uint64_t value_;
  std::shared_ptr<Drops> drops_;
};

}  // namespace starling
