#include "sim/dataflow/distributed/placement/holdings.h"

namespace starling {

Holdings::Holdings(const OpWindow& window, int ranks)
    : window_(&window), readers_(window.values.size()), bytes_(ranks) {
  for (const OpWindow::Op& op : window.ops) {
    if (op.is_observation) continue;
    for (const int input : op.inputs) {
      Readers& readers = readers_[input];
      const OpWindow::Value& value = window.values[input];
      if (readers.left++ > 0) {
        readers.are_several_devices = readers.are_several_devices || op.device != readers.first;
        continue;
      }
      readers.first = op.device;
      if (value.maker == OpWindow::kEarlier && value.rank != kLeader)
        bytes_[value.rank] += value.bytes;
    }
  }
}

void Holdings::note_placed(int op, const Placement& placement) {
  for (const int output : window_->ops[op].outputs())
    bytes_[placement.rank_of[op]] += window_->values[output].bytes;
  for (const int input : window_->ops[op].inputs) {
    const OpWindow::Value& value = window_->values[input];
    const bool is_counted = value.maker == OpWindow::kEarlier
                                ? value.rank != kLeader
                                : !window_->ops[value.maker].inputs.empty();
    if (--readers_[input].left == 0 && value.handles == 0 && is_counted)
      bytes_[placement.rank_holding(value)] -= value.bytes;
  }
}

bool Holdings::is_shared(int value) const {
  const Readers& readers = readers_[value];
  return readers.are_several_devices ||
         window_->values[value].handles + (readers.left > 0 ? 1 : 0) > 1;
}

int Holdings::rank_for(int op, int at_home, const Placement& placement) const {
  const OpWindow::Op& outlined = window_->ops[op];
  if (outlined.inputs.size() != 2 || outlined.outputs().size() != 1 ||
      !is_shared(outlined.first_output))
    return at_home;
  int best = at_home;
  for (const int input : outlined.inputs) {
    const OpWindow::Value& value = window_->values[input];
    const int rank = placement.rank_holding(value);
    if (rank == kLeader || value.bytes != window_->values[outlined.first_output].bytes)
      return at_home;
    if (bytes_[rank] < bytes_[best]) best = rank;
  }
  return best;
}

}  // namespace starling
