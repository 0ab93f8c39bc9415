#include "sim/dataflow/distributed/placement/op_window.h"

#include <algorithm>
#include <limits>
#include <tuple>

namespace starling {
namespace {

/// Checkpoints and interruptions come between windows, so those must not last too long.
constexpr int kMostOpsInARow = 512;
constexpr int kLastWave = std::numeric_limits<int>::max();

struct Turn {
  int part = 0;  ///< Each has at most a window's bytes on every rank.
  int wave = 0;
  int in_a_row = 0;  ///< The longest chain of ops that leads to it in its window.
};

/// By value. What follows such a value waits for the next wave, or it would delay the sending.
std::vector<bool> values_that_move(const OpWindow& window, const Placement& placement) {
  std::vector<bool> moves(window.values.size());
  for (const int op : placement.order) {
    if (window.ops[op].is_observation) continue;
    for (const int input : window.ops[op].inputs) {
      if (placement.rank_holding(window.values[input]) != placement.rank_of[op])
        moves[input] = true;
    }
  }
  return moves;
}

std::int64_t bytes_made_by(const OpWindow& window, const OpWindow::Op& op) {
  std::int64_t bytes = 0;
  for (const int output : op.outputs()) bytes += window.values[output].bytes;
  return bytes;
}

std::int64_t bytes_read_by(const OpWindow& window, const OpWindow::Op& op) {
  std::int64_t bytes = 0;
  for (const int input : op.inputs) bytes += window.values[input].bytes;
  return bytes;
}

/// A client's op waits until its server needs it, which can be after an observation of its result.
void delay_observations(const OpWindow& window, std::vector<Turn>& turns) {
  for (std::size_t place = 0; place < window.ops.size(); ++place) {
    if (!window.ops[place].is_observation) continue;
    for (const int input : window.ops[place].inputs) {
      const int maker = window.values[input].maker;
      if (maker != OpWindow::kEarlier)
        turns[place].part = std::max(turns[place].part, turns[maker].part);
    }
  }
}

std::vector<Turn> turns_of(const OpWindow& window, int ranks, std::int64_t window_bytes,
                           const Placement& placement) {
  const std::vector<bool> moves = values_that_move(window, placement);
  std::vector<Turn> turns(window.ops.size());
  std::int64_t bytes = 0;
  for (const int place : placement.order) {
    const OpWindow::Op& op = window.ops[place];
    Turn& turn = turns[place] = {.part = static_cast<int>(bytes / (ranks * window_bytes))};
    if (op.is_observation) {
      turn.wave = kLastWave;
      continue;
    }
    bytes += bytes_made_by(window, op);
    for (const int input : op.inputs) {
      const int maker = window.values[input].maker;
      if (maker == OpWindow::kEarlier || turns[maker].part != turn.part) continue;
      const Turn& before = turns[maker];
      const bool is_later = moves[input] || before.in_a_row == kMostOpsInARow;
      std::tie(turn.wave, turn.in_a_row) = std::max(
          std::pair(turn.wave, turn.in_a_row),
          is_later ? std::pair(before.wave + 1, 0) : std::pair(before.wave, before.in_a_row + 1));
    }
  }
  delay_observations(window, turns);
  return turns;
}

}  // namespace

void arrange_in_windows(const OpWindow& window, int ranks, std::int64_t window_bytes,
                        Placement& placement) {
  const std::vector<Turn> turns = turns_of(window, ranks, window_bytes, placement);
  // Observations may read each other across ranks, so they keep their order.
  const auto key = [&](int op) {
    return std::tuple(turns[op].part, turns[op].wave,
                      window.ops[op].is_observation ? 0 : placement.rank_of[op]);
  };
  std::ranges::stable_sort(placement.order, {}, key);
  placement.batch_of.resize(window.ops.size());
  int batch = 0;
  std::int64_t bytes = 0;
  for (int last = placement.order.front(); const int op : placement.order) {
    if (key(op) != key(last) || placement.rank_of[op] != placement.rank_of[last] ||
        bytes >= window_bytes) {
      ++batch;
      bytes = 0;
    }
    placement.batch_of[op] = batch;
    bytes += std::max(bytes_made_by(window, window.ops[op]), bytes_read_by(window, window.ops[op]));
    last = op;
  }
}

}  // namespace starling
