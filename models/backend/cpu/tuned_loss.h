#pragma once

#include "models/backend/cpu/chain_pass.h"
#include "models/data/dataset.h"
#include "models/scoring/scores.h"

namespace starling {

/// What TaskLosses does with tensors, for outputs with a row for each example.
template <class T>
class TunedLoss {
 public:
  static bool takes(TaskKind task) {
    return task != TaskKind::kNextToken && task != TaskKind::kCustom;
  }

  TunedLoss(const Dataset& data, const Split& split, const CpuKernels<T>& kernels)
      : task_(data.task), width_(data.outputs()), split_(&split), kernels_(&kernels) {}

  /// The gradient of each example's loss by its outputs. It is valid until the next call.
  const T* errors(const T* outputs, std::span<const ExampleId> examples, bool flip_labels);
  void add_predictions(const T* outputs, std::span<const ExampleId> examples, bool flip_labels,
                       Predictions& predictions);

 private:
  /// Keeps each example's logits minus their largest, and gives the exponentials of those.
  T* exponentiate(const T* logits, std::int64_t rows);
  std::int64_t label_of(ExampleId example, bool is_flipped) const {
    return is_flipped ? width_ - 1 - split_->labels[example] : split_->labels[example];
  }

  TaskKind task_;
  std::int64_t width_;
  const Split* split_;
  const CpuKernels<T>* kernels_;
  AlignedVector<T> lowered_logits_, errors_;
};

}  // namespace starling
