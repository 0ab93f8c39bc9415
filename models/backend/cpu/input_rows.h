#pragma once

#include "models/backend/cpu/chain_pass.h"
#include "models/data/dataset.h"

namespace starling {

/// The examples of a training step, and what is done to them.
struct Minibatch {
  std::span<const ExampleId> examples;
  double l2 = 0;
  bool flip_labels = false;
  ExampleDraws draws;
};

/// Turns stored examples into rows of inputs, as DeviceExamples does with tensors.
template <class T>
class InputRows {
 public:
  InputRows(const Dataset& data, const Split& split, const CpuKernels<T>& kernels)
      : data_(&data), split_(&split), kernels_(&kernels) {}

  bool augments() const { return data_->augmentation.crop > 0 || data_->augmentation.flip; }

  /// Reads `count` of a minibatch's examples, from its `first` on. They are augmented if it
  /// `is_training`. The rows are valid until the next call.
  const T* read(const Minibatch& batch, std::int64_t first, std::int64_t count, bool is_training,
                bool is_in_cache);

 private:
  void shift_and_mirror(const Minibatch& batch, std::int64_t example, const T* image, T* row) const;
  void normalize(T* row) const;

  const Dataset* data_;
  const Split* split_;
  const CpuKernels<T>* kernels_;
  AlignedVector<T> rows_, image_;
};

}  // namespace starling
