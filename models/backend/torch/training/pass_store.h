#pragma once

#include <mutex>

#include "models/backend/torch/training/pass_tracer.h"

namespace starling {

/// Compiled passes by their shapes. Each is traced once, by the first thread that needs it.
class PassStore {
 public:
  /// The store of the last run, if that had this very architecture and data and the same kind of
  /// numbers, and otherwise a new one. So a sweep does not trace its model again for each run.
  static std::shared_ptr<PassStore> shared_by_runs(const Runtime& runtime, const Problem& problem,
                                                   const Split& split);

  std::shared_ptr<const TracedPass> find(const PassTracer& tracer, const PassShape& shape,
                                         const Loss& loss);

 private:
  struct Entry;

  std::mutex mutex_;
  std::map<PassShape, std::shared_ptr<Entry>> passes_;
  std::int64_t bytes_ = 0;
};

}  // namespace starling
