#include "sim/split/holdings.h"

namespace starling {

Holdings::Holdings(const Sketch& sketch, int ranks)
    : sketch_(&sketch), readers_(sketch.values.size()), bytes_(ranks) {
  for (const Sketch::Op& op : sketch.ops) {
    if (op.is_observation) continue;
    for (const int input : op.inputs) {
      Readers& readers = readers_[input];
      const Sketch::Value& value = sketch.values[input];
      if (readers.left++ > 0) {
        readers.are_several_devices = readers.are_several_devices || op.device != readers.first;
        continue;
      }
      readers.first = op.device;
      if (value.maker == Sketch::kEarlier && value.rank != kLeader)
        bytes_[value.rank] += value.bytes;
    }
  }
}

void Holdings::note_placed(int op, const Placement& placement) {
  for (const int output : sketch_->ops[op].outputs())
    bytes_[placement.rank_of[op]] += sketch_->values[output].bytes;
  for (const int input : sketch_->ops[op].inputs) {
    const Sketch::Value& value = sketch_->values[input];
    const bool is_counted = value.maker == Sketch::kEarlier
                                ? value.rank != kLeader
                                : !sketch_->ops[value.maker].inputs.empty();
    if (--readers_[input].left == 0 && value.handles == 0 && is_counted)
      bytes_[placement.rank_holding(value)] -= value.bytes;
  }
}

bool Holdings::is_shared(int value) const {
  const Readers& readers = readers_[value];
  return readers.are_several_devices ||
         sketch_->values[value].handles + (readers.left > 0 ? 1 : 0) > 1;
}

int Holdings::rank_for(int op, int at_home, const Placement& placement) const {
  const Sketch::Op& sketched = sketch_->ops[op];
  if (sketched.inputs.size() != 2 || sketched.outputs().size() != 1 ||
      !is_shared(sketched.first_output))
    return at_home;
  int best = at_home;
  for (const int input : sketched.inputs) {
    const Sketch::Value& value = sketch_->values[input];
    const int rank = placement.rank_holding(value);
    if (rank == kLeader || value.bytes != sketch_->values[sketched.first_output].bytes)
      return at_home;
    if (bytes_[rank] < bytes_[best]) best = rank;
  }
  return best;
}

}  // namespace starling
