#pragma once

#include <memory>

#include "models/backend/cpu/images/geometry.h"
#include "models/backend/cpu/kernels.h"

namespace starling {

/// The three products of a convolution in a training step. Filters are laid out as in PyTorch.
enum class ConvolutionRole : std::uint8_t {
  kOutput,          ///< From the input and the filters.
  kInputGradient,   ///< From the output's errors and the filters.
  kFilterGradient,  ///< From the input and the output's errors.
};

/// Whether ConvolutionShape::has_examples_last would fill the vectors better.
bool suits_examples_last(const ConvolutionShape& shape, bool input_has_them_last, Index lanes);

/// One of those, planned for one shape. Any number of threads may run it at once.
template <class T>
class Convolution {
 public:
  struct Operands {
    const T* first;
    const T* second;
    const T* bias;    ///< It may be null, and is only for kOutput.
    Blend<T> result;  ///< Only the gradient of filters is blended.
    T* scratch;
  };

  /// By whichever method takes the least work.
  static std::unique_ptr<const Convolution> make(ConvolutionRole role,
                                                 const ConvolutionShape& shape,
                                                 const CpuKernels<T>& kernels);
  virtual ~Convolution() = default;

  /// The numbers of scratch memory that it needs.
  virtual Index scratch() const = 0;
  virtual void run(const Operands& operands) const = 0;
};

}  // namespace starling
