#pragma once

#include <chrono>
#include <optional>
#include <string>
#include "sim/dataflow/executors/resuming_executor.h"

namespace starling {

inline constexpr std::uint64_t kCheckpointFormat = 1;

/// A run's checkpoint file. docs/outputs.md gives its layout.
class Checkpoint final : public SnapshotStore {
 public:
  /// `maker` names all that decides the bits: the run, the build and the hardware.
  Checkpoint(std::string path, std::string maker, Time interval);

  /// Whether any thread is writing one now.
  static bool is_being_written();

  /// Empty if there is none; also, with a warning, if it is damaged or from another maker.
  std::optional<Snapshot> load() const;
  void remove() const;

  bool is_due() override { return std::chrono::steady_clock::now() - last_ >= interval_; }
  /// The old file stays until the new one is whole on the disk. A first one is not waited for,
  /// since its checksum shows if a power cut has torn it.
  void save(const Cut& cut, const std::function<void(const Sink&)>& list_values) override;

 private:
  std::string path_;
  std::string maker_;
  std::chrono::nanoseconds interval_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace starling
