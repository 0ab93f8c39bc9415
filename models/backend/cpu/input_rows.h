#pragma once

#include "models/backend/cpu/kernels.h"
#include "models/data/dataset.h"

namespace starling {

/// The examples of a training step, and where the draws for their augmentation come from.
struct Minibatch {
  std::span<const ExampleId> examples;
  std::int64_t key = 0;
  std::int64_t piece_length = 1;  ///< See examples_in_a_piece().
};

/// Turns stored examples into rows of inputs, as DeviceExamples does with tensors.
template <class T>
class InputRows {
 public:
  InputRows(const Dataset& data, const Split& split, const CpuKernels<T>& kernels)
      : data_(&data), split_(&split), kernels_(&kernels) {}

  /// Reads `count` of a minibatch's examples, from its `first` on. They are augmented if it
  /// `is_training`.
  void read(const Minibatch& batch, std::int64_t first, std::int64_t count, bool is_training,
            T* row);

 private:
  void shift_and_mirror(const Minibatch& batch, std::int64_t example, const T* image, T* row) const;
  void normalize(T* row) const;

  const Dataset* data_;
  const Split* split_;
  const CpuKernels<T>* kernels_;
  AlignedVector<T> image_;
};

}  // namespace starling
