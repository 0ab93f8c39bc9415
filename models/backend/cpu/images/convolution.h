#pragma once

#include <memory>

#include "models/backend/cpu/images/geometry.h"
#include "models/backend/cpu/kernels.h"

namespace starling {

/// The three products of a convolution in a training step. Filters are laid out so that the
/// channels which are written lie side by side.
enum class ConvolutionRole : std::uint8_t {
  kOutput,          ///< From the input, and filters [input channel, y, x, output channel].
  kInputGradient,   ///< From the output's errors, and filters [output channel, y, x, input channel],
                    ///< or [y, x, channel] if it is depthwise.
  kFilterGradient,  ///< From the input and the output's errors. It is laid out as for kOutput.
};

/// One of those, planned for one shape. Any number of threads may run it at once.
template <class T>
class Convolution {
 public:
  struct Operands {
    const T* first;
    const T* second;
    const T* bias;  ///< It may be null, and is only for kOutput.
    T* result;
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
