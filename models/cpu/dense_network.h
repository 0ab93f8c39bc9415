#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <cstdint>
#include <span>
#include <vector>

#include "models/cpu/kernels.h"
#include "models/data/dataset.h"
#include "models/layout.h"
#include "models/scores.h"

namespace starling {

/// The tuned step for a layout that is_dense(): no autograd graph, and buffers that each thread
/// keeps. Weights and gradients are flat, as the layout says.
template <class T>
class DenseNetwork {
 public:
  /// Larger batches go through in pieces of this size, which stay in cache.
  static constexpr std::size_t kChunk = 120;

  DenseNetwork(const Layout& layout, const Split& split,
               const CpuKernels<T>& kernels = cpu_kernels<T>());

  /// Of the mean cross-entropy plus l2/2 times the squared weights.
  void gradient(const T* weights, std::span<const ExampleId> batch, double l2, T* out) const;
  /// A plain SGD step on at most kChunk examples, written straight into the weights.
  void descend(T* weights, std::span<const ExampleId> batch, double lr, double l2) const;
  Predictions predict(const T* weights, std::span<const ExampleId> examples) const;

 private:
  using Buffer = std::vector<T, boost::alignment::aligned_allocator<T, 64>>;

  struct Scratch {
    std::vector<Buffer> activations;  ///< The input, then each layer's output.
    Buffer error;
    Buffer earlier_error;
  };

  Scratch& forward(const T* weights, std::span<const ExampleId> chunk) const;
  /// target = beta target + alpha (the chunk's summed gradient). `target` may be `weights`.
  void accumulate(const T* weights, std::span<const ExampleId> chunk, T alpha, T beta,
                  T* target) const;

  const Layout* layout_;
  const Split* split_;
  const CpuKernels<T>* kernels_;
  std::size_t depth_;
  std::int64_t classes_;
};

}  // namespace starling
