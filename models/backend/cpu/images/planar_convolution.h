#pragma once

#include "models/backend/cpu/images/convolution.h"

namespace starling {

/// For ConvolutionShape::has_examples_last.
template <class T>
std::unique_ptr<const Convolution<T>> make_planar_convolution(ConvolutionRole role,
                                                              const ConvolutionShape& shape,
                                                              const CpuKernels<T>& kernels);

}  // namespace starling
