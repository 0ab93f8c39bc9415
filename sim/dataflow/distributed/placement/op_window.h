#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <ranges>
#include <vector>

#include "sim/base/time.h"
#include "sim/dataflow/distributed/transport.h"

namespace starling {

/// All that placing knows of a stretch of ops. Ops and values are named by their places here, and
/// an op comes after those that make its inputs.
struct OpWindow {
  static constexpr int kEarlier = -1;

  struct Value {
    std::int64_t bytes = 0;
    int maker = kEarlier;
    int rank = kLeader;  ///< Where it is, if an earlier stretch made it.
    int handles = 0;     ///< Those that the control plane still has, if this stretch makes it.
  };

  struct Op {
    DeviceId device = kNobody;
    double seconds = 0;
    bool is_observation = false;
    boost::container::small_vector<int, 3> inputs;
    int first_output = 0;
    int end_of_outputs = 0;

    auto outputs() const { return std::views::iota(first_output, end_of_outputs); }
  };

  std::vector<Value> values;
  std::vector<Op> ops;
};

/// Where the ops of a window run.
struct Placement {
  std::vector<int> rank_of;  ///< By op.
  std::vector<int> order;    ///< In which they could run one by one, in little memory.
  /// By op, or empty if each runs alone. Neighbours in the order with one number run as one window.
  std::vector<int> batch_of;

  int rank_holding(const OpWindow::Value& value) const {
    return value.maker == OpWindow::kEarlier ? value.rank : rank_of[value.maker];
  }
};

/// Sorts placed ops into windows, for ranks that batch. No window reads what a window of its own
/// wave makes, so the ranks run a wave at the same time. A window's values take about
/// `window_bytes` at most. Observations get windows of their own, and change no other.
void arrange_in_windows(const OpWindow& window, int ranks, std::int64_t window_bytes,
                        Placement& placement);

}  // namespace starling
