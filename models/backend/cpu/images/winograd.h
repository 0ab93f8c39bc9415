#pragma once

#include "models/backend/cpu/images/convolution.h"

// Lavin and Gray, Fast algorithms for convolutional neural networks, CVPR 2016. A tile of 6 × 6
// inputs gives 4 × 4 outputs of a 3 × 3 filter, or 2 × 2 of a 5 × 5 one. That takes 36 products for
// each pair of channels, in place of 144 or 100.

namespace starling {

// About how many multiply-adds of whole vectors each method takes the time of. Winograd's is
// infinite where it does not apply.

double direct_work(ConvolutionRole role, const ConvolutionShape& shape, Index lanes);
double winograd_work(const ConvolutionShape& shape, Index lanes);

/// The role is kOutput or kFilterGradient.
template <class T>
std::unique_ptr<const Convolution<T>> make_winograd(ConvolutionRole role,
                                                    const ConvolutionShape& shape,
                                                    bool mirrors_filters,
                                                    const CpuKernels<T>& kernels);

}  // namespace starling
