#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include "sim/dataflow/executor.h"

namespace starling {

/// How far the data plane had come.
struct Cut {
  std::uint64_t submitted = 0;
  std::uint64_t digest = 0;  ///< Of those ops' codes, arguments and inputs.
  std::vector<std::uint64_t> unfinished;
};

/// A cut, with every value that was still held then, and all that the control plane had read.
struct Snapshot {
  Cut cut;
  std::unordered_map<std::uint64_t, std::string_view> values;
  std::shared_ptr<const void> storage;
};

/// The replay does not make the ops that the snapshot was taken of.
class StaleSnapshot : public Abandoned {
 public:
  using Abandoned::Abandoned;
};

/// Where snapshots go.
class SnapshotStore {
 public:
  using Sink = Executor::ValueSink;

  virtual ~SnapshotStore() = default;
  virtual bool is_due() = 0;
  virtual void save(const Cut& cut, const std::function<void(const Sink&)>& list_values) = 0;
};

class ResumableExecutor : public Executor {
 public:
  /// Saves a snapshot in another store, unless its values take more than `most_bytes`.
  virtual void save_to(SnapshotStore& store, std::int64_t most_bytes) = 0;
  /// Throws StaleSnapshot if the run has ended before the cut that it resumed from.
  virtual void confirm_replay() const = 0;
};

/// Makes `inner` resumable. The control plane is deterministic, so a resumed run plays it again
/// from time 0. Ops that had finished at `snapshot` are then skipped, and take their values from
/// it.
std::unique_ptr<ResumableExecutor> make_resuming_executor(std::unique_ptr<Executor> inner,
                                                          const Backend& backend,
                                                          const RunControl& control,
                                                          SnapshotStore& store,
                                                          std::optional<Snapshot> snapshot);

}  // namespace starling
