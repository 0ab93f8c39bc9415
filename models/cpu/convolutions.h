#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <vector>
#include "models/cpu/kernels.h"
#include "models/layout.h"

namespace starling {

template <class T>
using AlignedVector = std::vector<T, boost::alignment::aligned_allocator<T, 64>>;

/// The stages of convolution, ReLU and pooling that a model starts with, for up to kGroup examples.
/// It holds their activations between forward() and backward(), so each thread needs its own.
template <class T>
class Convolutions {
 public:
  /// How many of the layout's first layers are such stages.
  static std::size_t layers_covered(const Layout& layout);

  Convolutions(const Layout& layout, const CpuKernels<T>& kernels);

  std::size_t stages() const { return stages_.size(); }
  /// From and to one row an example.
  void forward(const T* weights, const T* input, std::int64_t rows, T* output);
  /// target = beta target + alpha (the summed gradient), given the error of forward()'s output.
  void backward(const T* weights, const T* error, std::int64_t rows, T alpha, T beta, T* target);

 private:
  /// A group of images, and their errors, within a margin.
  struct Images {
    Images(const Shape& shape, int margin);

    Shape shape;
    std::int64_t line, plane;
    std::int64_t corner;  ///< Where a plane's first pixel is.
    std::vector<std::int64_t> planes;
    std::vector<std::int64_t> pixels;  ///< Where each number of an example is.
    AlignedVector<T> values, errors;
  };
  struct Stage {
    const Block* weight;
    std::int64_t pool;
    Images sums;
    std::vector<std::int64_t> taps;  ///< For each weight of a filter, its place in the input.
  };

  Pooling<T> pooling(std::size_t stage, std::int64_t channel);

  const CpuKernels<T>* kernels_;
  std::vector<Stage> stages_;
  std::vector<Images> between_;  ///< Each stage's input, then the last one's output.
};

}  // namespace starling
