#pragma once

#include "sim/dataflow/distributed/placement/device_placer.h"
#include "sim/dataflow/distributed/placement/ownership.h"

namespace starling {

/// Decides which rank runs each op, a stretch at a time. It goes by the ops alone, and never by how
/// long they really took.
///
/// A device that keeps a model has a home. The clients of a round are dealt out in blocks, in the
/// order in which the server adds them up. A server's ops run where their inputs are, so its sum
/// moves once for each block, and the clients' models stay where they were made.
class Placer {
 public:
  /// Ops are placed once this many wait, or once one of them is needed. That is enough to see whole
  /// rounds, and few enough for the ranks to work while the control plane does.
  static constexpr std::size_t kStretch = 4096;

  /// The results of one block of clients take at most `block_bytes`.
  Placer(int ranks, Roles roles, std::int64_t block_bytes)
      : roles_(std::move(roles)),
        block_bytes_(block_bytes),
        device_placer_(ranks),
        busy_until_(ranks) {}

  Placement place(const OpWindow& window);

 private:
  Roles roles_;
  std::int64_t block_bytes_;
  DevicePlacer device_placer_;
  std::vector<double> busy_until_;  ///< By rank, were it to take its ops strictly in order.
};

}  // namespace starling
