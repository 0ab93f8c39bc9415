// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// See PixelLayer.
template <class T>
class PixelKernels {
 public:
  static void forward(const PixelLayer<T>& job, const T* bias, T* out) {
    V::template with_tile<kMostPixelOutputs>(job.outputs, [&](auto outputs) {
      for (Index row = 0; row < job.rows; row += kAtOnce)
        forward_tile<outputs()>(job, row, bias, out);
    });
  }

  static void backward(const PixelLayer<T>& job, const T* error, T alpha, T beta, T* target) {
    V::template with_tile<kMostPixelOutputs>(job.outputs, [&](auto outputs) {
      for (Index pixel = 0; pixel < job.pixels; pixel += kAtOnce * kLanes)
        backward_tile<outputs()>(job, pixel, error, alpha, beta, target);
    });
  }

 private:
  using V = Vectors<T>;
  using Vector = V::Vector;
  static constexpr Index kLanes = V::kLanes;
  /// The vectors of pixels for which a sum for every output fits in the registers.
  static constexpr int kAtOnce = Tiles::kBytes == 64 ? 2 : 1;

  static Vector scaled(const std::uint8_t* pixels) {
    constexpr T kFactor = T{1} / 255;
    const typename V::Tag numbers;
    const hn::Rebind<std::int32_t, typename V::Tag> words;
    if constexpr (sizeof(T) == 8) {
      const hn::Rebind<std::uint8_t, typename V::Tag> bytes;
      return hn::PromoteTo(numbers, hn::PromoteTo(words, hn::LoadU(bytes, pixels))) *
             V::all(kFactor);
    } else if constexpr (kLanes == kPixelMultiple) {
      // One shuffle makes the floats 2²³ + pixel. Subtracting 2²³ inside the fused multiplication
      // is exact, so this equals converting and then scaling, with one instruction fewer.
      constexpr T kOffset = 0x1p23F;
      const hn::Repartition<std::uint8_t, typename V::Tag> bytes;
      const auto is_low = (hn::Iota(bytes, 0) & hn::Set(bytes, 3)) == hn::Zero(bytes);
      const auto spread = hn::TableLookupBytes(hn::LoadDup128(bytes, pixels),
                                               hn::BitCast(bytes, hn::Iota(words, 0)));
      return hn::MulSub(
          hn::BitCast(numbers, hn::IfThenElse(is_low, spread, hn::BitCast(bytes, V::all(kOffset)))),
          V::all(kFactor), V::all(kOffset * kFactor));
    } else {
      const hn::Rebind<std::uint8_t, typename V::Tag> bytes;
      return hn::ConvertTo(numbers, hn::PromoteTo(words, hn::LoadU(bytes, pixels))) *
             V::all(kFactor);
    }
  }

  template <int Outputs>
  [[gnu::noinline]] static void forward_tile(const PixelLayer<T>& job, Index first_row,
                                             const T* bias, T* out) {
    // A tile that reaches past the last row takes that row again.
    Index rows[kAtOnce];
    for (int i = 0; i < kAtOnce; ++i)
      rows[i] = first_row + i < job.rows ? first_row + i : first_row;
    const Index pixels = job.pixels;
    Vector sums[kAtOnce][Outputs] = {};
    LookaheadShare ahead(job.lookahead, pixels / kLanes);
#pragma GCC unroll 2
    for (Index k = 0; k < pixels; k += kLanes) {
      ahead.fetch_a_line();
      Vector inputs[kAtOnce];
#pragma GCC unroll 2
      for (int i = 0; i < kAtOnce; ++i) inputs[i] = scaled(job.images[rows[i]] + k);
#pragma GCC unroll 16
      for (int j = 0; j < Outputs; ++j) {
        const Vector weights = V::load(job.weight + (j * pixels) + k);
#pragma GCC unroll 2
        for (int i = 0; i < kAtOnce; ++i) sums[i][j] += inputs[i] * weights;
      }
    }
#pragma GCC unroll 2
    for (int i = 0; i < kAtOnce; ++i) {
      T totals[Outputs + kLanes];
      V::template sum_lanes_of_each<Outputs>(sums[i], totals);
      for (int j = 0; j < Outputs; ++j) out[(rows[i] * Outputs) + j] = totals[j] + bias[j];
    }
  }

  template <int Outputs>
  [[gnu::noinline]] static void backward_tile(const PixelLayer<T>& job, Index first, const T* error,
                                              T alpha, T beta, T* target) {
    const Index pixels = job.pixels;
    // A tile that reaches past the last pixel takes its first ones again.
    const Index step = first + kLanes < pixels ? kLanes : 0;
    Vector sums[kAtOnce][Outputs] = {};
    LookaheadShare ahead(job.lookahead, job.rows);
#pragma GCC unroll 2
    for (Index row = 0; row < job.rows; ++row, error += Outputs) {
      ahead.fetch_a_line();
      Vector inputs[kAtOnce];
#pragma GCC unroll 2
      for (int i = 0; i < kAtOnce; ++i) inputs[i] = scaled(job.images[row] + first + (i * step));
#pragma GCC unroll 16
      for (int j = 0; j < Outputs; ++j) {
#pragma GCC unroll 2
        for (int i = 0; i < kAtOnce; ++i) sums[i][j] += V::all(error[j]) * inputs[i];
      }
    }
    const auto for_each_sum = [&](const auto& body) {
#pragma GCC unroll 16
      for (int j = 0; j < Outputs; ++j) {
#pragma GCC unroll 2
        for (int i = 0; i < kAtOnce; ++i) body(sums[i][j], (j * pixels) + first + (i * step));
      }
    };
    const T* const before = job.weight;
    for_each_sum([&](Vector& sum, Index /*place*/) { sum *= V::all(alpha); });
    if (beta != 0)
      for_each_sum([&](Vector& sum, Index place) {
        sum = hn::MulAdd(V::all(beta), V::load(before + place), sum);
      });
    for_each_sum([&](Vector& sum, Index place) { V::store(target + place, sum); });
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
