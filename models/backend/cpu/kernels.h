#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "models/backend/cpu/images/geometry.h"
#include "models/backend/cpu/loop.h"
#include "models/backend/cpu/product.h"

namespace starling {

/// Up to this depth, a product spends more on its result than on its factors.
inline constexpr Index kShallowProduct = 32;

/// Draws of a keyed stream, from a keyed_state() on, and with `step` added for each.
struct DrawRun {
  std::uint64_t state, step;
  Index count;
};

/// m += (1 - beta1)(g - m);  v += (1 - beta2)(g² - v);  w = decay w - step m / (root_gain √v + ε)
template <class T>
struct AdamStep {
  T beta1_rest, beta2_rest, epsilon, step, root_gain, decay;
};

/// The type in which weights are kept between steps, if it is narrower than that of the arithmetic.
enum class Rounding : std::uint8_t { kNone, kBfloat16, kFloat16 };

/// One optimizer step, in place. The gradient is first multiplied by `gain`, and then
/// gains l2 times the weights, and the offset.
template <class T>
struct Update {
  enum class Kind : std::uint8_t { kSgd, kMomentum, kNesterov, kAdam };

  Kind kind{};
  T lr = 0, momentum = 0;
  AdamStep<T> adam{};
  T gain = 1, l2 = 0;
  const T* offset = nullptr;
  T* weights = nullptr;
  T* mean = nullptr;  ///< Also the buffer of momentum.
  T* square = nullptr;
  Rounding rounding{};
};

/// For numbers that are stored as the bits of bfloat16. They round as LibTorch does, and the last
/// two are as in CpuKernels.
struct Bfloat16Kernels {
  void (*widen)(const std::uint16_t* bits, std::int64_t count, float* out);
  void (*narrow)(const float* numbers, std::int64_t count, std::uint16_t* out);
  void (*mix)(float a, const std::uint16_t* x, float b, const std::uint16_t* y, std::int64_t count,
              std::uint16_t* out);
  float (*largest_magnitude)(const std::uint16_t* bits, std::int64_t count);
};

template <class T>
struct ImageKernels {
  /// The bias may be null.
  void (*depthwise)(const Depthwise&, const T* images, const T* filters, const T* bias, T* out);
  /// It adds to the gradient of the filters.
  void (*correlate_depthwise)(const Depthwise&, const T* images, const T* errors, T* sums);

  /// `winners` says which of its sources each largest number was. It may be null. With `slopes`,
  /// which has a row of channels for each image, the winner is the number that is largest times
  /// that.
  void (*pool)(const PixelSources&, Index images, const T* in, const T* slopes, T* out, T* winners);
  void (*unpool)(const PixelSources&, Index images, const T* errors, const T* winners, T* in);
  /// The windows must use each pixel once.
  void (*unpool_through_norm)(const PixelSources&, Index images, const T* errors, const T* winners,
                              const NormGradient<T>&, T* in);

  /// Winograd's Bᵀ d B, for tiles of the input.
  void (*transform_tiles)(const Squares&, const T* images, T* places);
  /// G g Gᵀ for filters, and A e Aᵀ for the errors of outputs. They differ only in their side.
  void (*evaluate)(int side, const Squares&, const T* squares, T* places);
  /// Aᵀ m A for outputs, and Gᵀ m G for the gradients of filters. The bias may be null.
  void (*interpolate)(int side, const Squares&, const T* places, const T* bias, T* squares);
};

/// What codecs and privacy do to a vector, in place. The numbers are finite, except in the sums.
template <class T>
struct MessageKernels {
  double (*sum_of_squares)(const T* numbers, Index count);
  double (*sum_of_magnitudes)(const T* numbers, Index count);
  void (*keep_signs)(T* numbers, Index count, T scale);
  /// QSGD, for one bucket.
  void (*round_at_random)(T* numbers, DrawRun, double norm, double levels);
  /// Of equal magnitudes, the earlier are kept. `room` has space for the numbers and one more
  /// vector.
  void (*keep_largest)(T* numbers, Index count, Index kept, T absent, T* room);
  /// `marks` has a bit for each number.
  void (*keep_marked)(T* numbers, Index count, const std::uint64_t* marks, T absent);
  /// By Box and Muller's method, from draws of so many bits.
  void (*add_noise)(T* numbers, DrawRun of_radius, DrawRun of_angle, int bits, double deviation);
  /// See protection::Masking. Without draws it rounds towards zero.
  void (*to_whole_numbers)(const T* numbers, DrawRun, bool has_draws, double range, double scale,
                           std::int64_t* out);
  /// Modulo 2³². Each key stands for a stream of masks.
  void (*add_masks)(std::int64_t* numbers, Index count, std::span<const std::uint64_t> added,
                    std::span<const std::uint64_t> subtracted);
};

struct RowPair {
  int low, high;
};
/// So much of each row is sorted at a time.
inline constexpr Index kSortedBytes = 256;

/// The inner loops of compiled steps, for one instruction set. Libraries pack both matrices of a
/// product first, which costs more than the product itself at a batch of 10; these seldom do.
template <class T>
struct CpuKernels {
  const char* name;
  Index lanes;
  Index strip, band;  ///< The most columns that a product makes at a time, and its rows then.
  /// One block of multiply(), whose b_column is 1.
  void (*product)(const Product<T>&);
  void (*dot_products)(const Product<T>&, const DotRuns&);
  void (*copy_rows)(const T* b, const DepthStep* steps, Index rows, Index columns, T* to,
                    Index to_stride);
  void (*transpose)(const Transposition<T>&);
  void (*pixel_forward)(const PixelLayer<T>&, const T* bias, T* out);
  /// target = beta weight + alpha errorᵀ images, where `target` may be the weight.
  void (*pixel_backward)(const PixelLayer<T>&, const T* error, T alpha, T beta, T* target);
  ImageKernels<T> images;
  /// It moves `starts`, which are those of the accesses. Each literal fills Loop::kSplatBytes.
  void (*loop)(const Loop&, T** starts, const T* literals);
  /// In [0, 1), with 24 bits.
  void (*uniform_draws)(DrawRun, T* out);
  /// 0 for each of those draws that is below `rate`, and else 1 / (1 - rate).
  void (*dropout_factors)(DrawRun, double rate, T* out);
  /// Steps `count` of the weights from `first` on. `gradient` starts with that of the first.
  void (*update)(const Update<T>&, std::int64_t first, std::int64_t count, const T* gradient);
  void (*round)(Rounding, T* numbers, std::int64_t count);
  /// out = a x + b y, where `out` may be either.
  void (*mix)(T a, const T* x, T b, const T* y, std::int64_t count, T* out);
  void (*scale_pixels)(const std::uint8_t* pixels, std::int64_t count, T* out);
  /// Infinite or NaN if any number is.
  T (*largest_magnitude)(const T* numbers, std::int64_t count);
  /// Moves each number to its level; see codec.h.
  void (*quantize)(T* numbers, std::int64_t count, double half_of_levels, double scale);
  MessageKernels<T> messages;
  /// It puts each pair of rows in order, in `band`, which has kSortedBytes for each.
  bool (*trimmed_means)(std::span<const T* const> rows, Index columns,
                        std::span<const RowPair> exchanges, Index trimmed, T* band, T* out);
  /// Over the columns from `first` to `end`, on and above the diagonal of a square matrix.
  void (*add_squared_distances)(std::span<const T* const> rows, Index first, Index end,
                                Lookahead* next, double* out);
  Bfloat16Kernels bfloat16;
};

/// The sets that this CPU can run, fastest first. T is float or double.
template <class T>
const std::vector<CpuKernels<T>>& supported_kernels();

/// The place among those of the set in use. Only tests and benchmarks change it, between runs.
inline std::size_t chosen_kernels = 0;

template <class T>
const CpuKernels<T>& cpu_kernels() {
  return supported_kernels<T>()[chosen_kernels];
}

}  // namespace starling
