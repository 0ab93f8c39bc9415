#pragma once

#include "sim/dataflow/distributed/placement/op_window.h"

namespace starling {

/// Follows how many bytes of a stretch's values each rank holds, as its ops are placed in turn.
class Holdings {
 public:
  Holdings(const OpWindow& window, int ranks);

  /// Call it once the op has its rank.
  void note_placed(int op, const Placement& placement);

  /// Two devices that meet often end with one and the same value, such as their models' mean. It
  /// costs as many moves on the rank of either model, so it goes to the one that holds less. Any
  /// other op stays `at_home`.
  int rank_for(int op, int at_home, const Placement& placement) const;

 private:
  struct Readers {
    int left = 0;
    DeviceId first = kNobody;
    bool are_several_devices = false;
  };

  bool is_shared(int value) const;

  const OpWindow* window_;
  std::vector<Readers> readers_;     ///< By value. Observations do not count.
  std::vector<std::int64_t> bytes_;  ///< By rank.
};

}  // namespace starling
