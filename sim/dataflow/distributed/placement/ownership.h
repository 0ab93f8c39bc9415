#pragma once

#include "sim/dataflow/distributed/placement/op_window.h"

namespace starling {

/// Which devices keep a model, and which only work on a server's.
struct Roles {
  DeviceId first_server = 0;
  std::vector<DeviceId> clients;  ///< In rising order.
};

/// Sorts the ops of a window into owners, each of which goes to one rank as a whole.
struct Ownership {
  static constexpr int kNone = -1;

  /// A device that keeps a model, or else all that a client does in one round: a visit.
  struct Owner {
    DeviceId device = kNobody;
    bool is_visit = false;
    int round = 0;  ///< How many visits lead up to it, one after another.
    int due = 0;    ///< The first op of a server that reads what it makes, if there is one.
    double seconds = 0;
    std::int64_t bytes = 0;  ///< Of its largest value.
  };

  Ownership(const OpWindow& window, const Roles& roles);

  std::vector<Owner> owners;
  /// By op. One without an owner, such as a server's, runs where its inputs are.
  std::vector<int> owner_of;
  /// By op, the op before which it must run. A client works just before its result is needed, so
  /// that a round need not be in memory all at once.
  std::vector<int> due;
  std::vector<int> readers;  ///< By value. Observations do not count.
};

/// Whether an op with no inputs makes it. Such an op runs beside its first reader.
inline bool is_from_nothing(const OpWindow& window, int value) {
  const int maker = window.values[value].maker;
  return maker != OpWindow::kEarlier && window.ops[maker].inputs.empty();
}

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
