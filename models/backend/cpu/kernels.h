#pragma once

#include <cstdint>
#include <vector>

namespace starling {

/// Memory that the next step will read. The matrix kernels bring a line of it into the cache on
/// each turn of their inner loops, so that a small step does not start by waiting for main memory.
struct Lookahead {
  struct Stretch {
    const char* next = nullptr;
    const char* end = nullptr;
  };
  Stretch* first = nullptr;
  Stretch* end = nullptr;
};

/// c = beta c + alpha a b, where b (depth × columns) and c (rows × columns) are row-major, and
/// a's element (i, k) is a[i * a_row_stride + k * a_depth_stride]. A beta of 0 ignores what c held.
template <class T>
struct Product {
  std::int64_t rows, columns, depth;
  const T* a;
  std::int64_t a_row_stride, a_depth_stride;
  const T* b;
  T* c;
  T alpha, beta;
  Lookahead* lookahead = nullptr;
  bool rounds_to_bfloat16 = false;
};

/// out = x weightᵀ + bias for row-major x (rows × depth) and weight (columns × depth).
template <class T>
struct Affine {
  std::int64_t rows, columns, depth;
  const T* x;
  const T* weight;
  const T* bias;
  T* out;
  Lookahead* lookahead = nullptr;
};

inline constexpr int kMostPixelOutputs = 12;
inline constexpr std::int64_t kPixelMultiple = 16;

/// A dense layer that reads images as the bytes that they are stored in. With so few outputs,
/// converting a pixel at each use costs less than moving a converted copy through the cache.
template <class T>
struct PixelLayer {
  std::int64_t rows;
  std::int64_t outputs;  ///< At most kMostPixelOutputs.
  std::int64_t pixels;   ///< A multiple of kPixelMultiple.
  const std::uint8_t* const* images;
  const T* weight;
  Lookahead* lookahead = nullptr;
};

// Images are kept with a pixel's examples side by side in memory. Whole vectors are then busy
// however few channels or examples there are. Kernels may read up to a vector past a line's end.

/// Images whose lines are `line` numbers apart. The ith starts at data + offsets[i].
template <class T>
struct Planes {
  T* data;
  const std::int64_t* offsets;
  std::int64_t line;
};

/// c[i] = bias[i] + Σ_k a(i, k) b[k], over `lines` lines of `width` numbers, which fill whole
/// vectors. With no bias, it adds to c, whose planes may overlap.
template <class T>
struct Stencil {
  std::int64_t rows, depth, lines, width;
  const T* a;
  std::int64_t a_row_stride, a_depth_stride;
  Planes<const T> b;
  Planes<T> c;
  const T* bias;
};

/// out(i, j) = beta out(i, j) + alpha <a[i], b[j]>, over `lines` lines of `width` numbers.
template <class T>
struct Correlation {
  std::int64_t rows, columns, lines, width;
  Planes<const T> a, b;
  T* out;
  T alpha, beta;
};

/// Some of Winograd's tiles, of one channel. Transformed, a place of theirs is a row of `tiles` ×
/// `group` numbers, and the next place is `stride` further on.
template <class T>
struct TileTransform {
  std::int64_t tiles, group;
  const std::int64_t* places;  ///< Of each tile's pixels in the plane, or -1 for one outside it.
  std::int64_t stride;
  std::int64_t ahead;  ///< From the plane to one that is wanted in the cache soon.
};

/// What follows a convolution, for one channel: scale x + shift, then ReLU if it `rectifies`, and
/// then the largest or the mean of each window. That gives `lines` × `columns` pixels.
template <class T>
struct Pooling {
  std::int64_t lines, columns;
  std::int64_t group;  ///< The numbers of one pixel.
  std::int64_t window_height, window_width;
  bool rectifies, averages;
  T scale, shift;
  T* in;
  std::int64_t in_line;
  T* out;
  std::int64_t out_line;
};

/// Over a channel, with e the error of scale x + shift: Σ e, and Σ e (x - centre).
template <class T>
struct ErrorSums {
  T plain = 0, weighted = 0;
};

template <class T>
struct Moments {
  T mean, variance;
};

/// m += (1 - beta1)(g - m);  v += (1 - beta2)(g² - v);  w = decay w - step m / (root_gain √v + ε)
template <class T>
struct AdamStep {
  T beta1_rest, beta2_rest, epsilon, step, root_gain, decay;
};

/// The type in which weights are kept between steps, if it is narrower than that of the arithmetic.
enum class Rounding : std::uint8_t { kNone, kBfloat16, kFloat16 };

/// One optimizer step, in place. The gradient first gains l2 times the weights, and the offset.
template <class T>
struct Update {
  enum class Kind : std::uint8_t { kSgd, kMomentum, kNesterov, kAdam };

  Kind kind{};
  T lr = 0, momentum = 0;
  AdamStep<T> adam{};
  T l2 = 0;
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

/// The inner loops of the CPU fast path, for one instruction set. Libraries pack both matrices of a
/// product first, which costs more than the product itself at a batch of 10; these seldom do.
template <class T>
struct CpuKernels {
  const char* name;
  std::int64_t lanes;
  void (*affine)(const Affine<T>&);
  std::int64_t strip;
  /// For many rows it pays to lay the weight out for packed_affine, in (columns + strip) × depth
  /// numbers. There must be at least `strip` columns.
  void (*pack)(const Affine<T>&, T* packed);
  void (*packed_affine)(const Affine<T>&);
  void (*product)(const Product<T>&);
  std::int64_t band;  ///< The rows that a product makes at a time.
  void (*pixel_forward)(const PixelLayer<T>&, const T* bias, T* out);
  /// target = beta weight + alpha errorᵀ images, where `target` may be the weight.
  void (*pixel_backward)(const PixelLayer<T>&, const T* error, T alpha, T beta, T* target);
  void (*stencil)(const Stencil<T>&);
  void (*correlation)(const Correlation<T>&);
  void (*to_tiles)(const TileTransform<T>&, const T* plane, T* transformed);
  void (*from_tiles)(const TileTransform<T>&, const T* transformed, T bias, T* plane);
  void (*pool)(const Pooling<T>&);
  /// `error` is that of `out`, and is laid out as `out` is.
  ErrorSums<T> (*sum_errors)(const Pooling<T>&, const T* error, T centre);
  /// Replaces each x that is in a window by scale e + slope x + intercept, and gives Σ e.
  T (*unpool)(const Pooling<T>&, const T* error, T slope, T intercept);
  Moments<T> (*moments)(const T* plane, std::int64_t lines, std::int64_t width, std::int64_t line);
  /// For the draws that follow a keyed_state(): 0 for each below `rate`, and else 1 / (1 - rate).
  void (*dropout_factors)(std::uint64_t state, double rate, std::int64_t count, T* out);
  void (*tanh)(const T* x, std::int64_t count, T* out);
  /// Each is what std::exp gives.
  void (*exponentials)(const T* x, std::int64_t count, T* out);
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
  Bfloat16Kernels bfloat16;
};

/// The sets that this CPU can run, fastest first. T is float or double.
template <class T>
const std::vector<CpuKernels<T>>& supported_kernels();

template <class T>
const CpuKernels<T>& cpu_kernels() {
  return supported_kernels<T>().front();
}

/// Sorts each column of a row-major matrix of floats or doubles, none of which may be NaN. It
/// exchanges stretches of whole rows, so it suits few rows and many columns.
template <class T>
void sort_columns(T* matrix, std::int64_t rows, std::int64_t columns);

}  // namespace starling
