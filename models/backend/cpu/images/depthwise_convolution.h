#pragma once

#include "models/backend/cpu/images/convolution.h"

namespace starling {

/// For a shape in which each channel has one filter of its own.
template <class T>
std::unique_ptr<const Convolution<T>> make_depthwise_convolution(ConvolutionRole role,
                                                                 const ConvolutionShape& shape,
                                                                 const CpuKernels<T>& kernels);

}  // namespace starling
