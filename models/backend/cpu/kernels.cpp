#include "models/backend/cpu/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <type_traits>
#include <utility>

#include "sim/base/random.h"

// Highway compiles the rest of this file once for each instruction set, in a namespace of its own.
// Others than these would add time to the build, or have vectors of no fixed size.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES))
#define HWY_TARGET_INCLUDE "models/backend/cpu/kernels.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
#include "models/backend/cpu/simd/vectors.h"
#include "models/backend/cpu/simd/vector_math.h"
#include "models/backend/cpu/simd/lookahead.h"
#include "models/backend/cpu/simd/bfloat16_kernels.h"
#include "models/backend/cpu/simd/channel_kernels.h"
#include "models/backend/cpu/simd/elementwise_kernels.h"
#include "models/backend/cpu/simd/matrix_kernels.h"
#include "models/backend/cpu/simd/pixel_kernels.h"
#include "models/backend/cpu/simd/loop_kernel.h"
#include "models/backend/cpu/simd/message_kernels.h"
#include "models/backend/cpu/simd/robust_kernels.h"
#include "models/backend/cpu/simd/winograd_kernels.h"
// clang-format on

namespace starling::HWY_NAMESPACE {

template <class T>
CpuKernels<T> kernel_set() {
  using Matrices = MatrixKernels<T>;
  using Channels = ChannelKernels<T>;
  using Winograd = WinogradKernels<T>;
  using Messages = MessageLoops<T>;
  using Each = ElementwiseKernels<T>;
  return {
      .name = HWY_TARGET == HWY_AVX3 ? "avx512" : (HWY_TARGET == HWY_AVX2 ? "avx2" : "portable"),
      .lanes = Vectors<T>::kLanes,
      .strip = Tiles::kVectors * Vectors<T>::kLanes,
      .band = Tiles::rows_for(Tiles::kVectors),
      .product = Matrices::product,
      .dot_products = Matrices::dot_products,
      .copy_rows = Matrices::copy_rows,
      .transpose = Matrices::transpose,
      .pixel_forward = PixelKernels<T>::forward,
      .pixel_backward = PixelKernels<T>::backward,
      .images = {Channels::depthwise, Channels::correlate_depthwise, Channels::pool,
                 Channels::unpool, Channels::unpool_through_norm, Winograd::transform_tiles,
                 Winograd::evaluate, Winograd::interpolate},
      .loop = LoopKernel<T>::run,
      .uniform_draws = Each::uniform_draws,
      .dropout_factors = Each::dropout_factors,
      .update = Each::update,
      .round = Each::round,
      .mix = Each::mix,
      .scale_pixels = Each::scale_pixels,
      .largest_magnitude = Each::largest_magnitude,
      .quantize = Each::quantize,
      .messages = {Messages::sum_of_squares, Messages::sum_of_magnitudes, Messages::keep_signs,
                   Messages::round_at_random, Messages::keep_largest, Messages::keep_marked,
                   Messages::add_noise, Messages::to_whole_numbers, Messages::add_masks},
      .trimmed_means = RobustKernels<T>::trimmed_means,
      .add_squared_distances = RobustKernels<T>::add_squared_distances,
      .bfloat16 = {Bfloat16Loops::widen, Bfloat16Loops::narrow, Bfloat16Loops::mix,
                   Bfloat16Loops::largest_magnitude}};
}

}  // namespace starling::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling {

template <class T>
const std::vector<CpuKernels<T>>& supported_kernels() {
  static const std::vector<CpuKernels<T>> sets = [] {
    std::vector<CpuKernels<T>> found;
    const std::int64_t supported = hwy::SupportedTargets();
#define STARLING_ADD_SET(TARGET, NAMESPACE) \
  if ((supported & (TARGET)) != 0) found.push_back(NAMESPACE::kernel_set<T>());
    HWY_VISIT_TARGETS(STARLING_ADD_SET)
#undef STARLING_ADD_SET
    std::ranges::sort(found, std::greater(), &CpuKernels<T>::lanes);
    return found;
  }();
  return sets;
}

template const std::vector<CpuKernels<float>>& supported_kernels();
template const std::vector<CpuKernels<double>>& supported_kernels();

}  // namespace starling
#endif
