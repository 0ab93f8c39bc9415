// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

/// The part of CpuKernels that treats each number alone. The compiler vectorizes the plain loops.
template <class T>
struct ElementwiseKernels {
  using V = Vectors<T>;
  using Vector = V::Vector;

  static void uniform_draws(DrawRun run, T* out) {
    for (Index i = 0; i < run.count; ++i, run.state += run.step)
      out[i] = static_cast<T>(draw_of(run.state)) * static_cast<T>(0x1p-24);
  }

  static void dropout_factors(DrawRun run, double rate, T* out) {
    const auto least_kept = static_cast<std::int32_t>(std::ceil(static_cast<T>(rate) * 0x1p24));
    const auto factor = static_cast<T>(1 / (1 - rate));
    for (Index i = 0; i < run.count; ++i, run.state += run.step)
      out[i] = draw_of(run.state) >= least_kept ? factor : 0;
  }

  static std::int32_t draw_of(std::uint64_t state) {
    return static_cast<std::int32_t>(starling::detail::scramble(state) >> 40U);
  }

  static void round(Rounding rounding, T* numbers, Index count) {
    if constexpr (sizeof(T) == 4) {
      const typename V::Tag wide;
      const hn::Rebind<hwy::float16_t, typename V::Tag> half;
      for (Index i = 0; rounding != Rounding::kNone && i < count; i += V::kLanes) {
        const Vector exact = hn::LoadN(wide, numbers + i, count - i);
        // Without F16C, Highway's conversion does not overflow to infinity.
        const Vector rounded = rounding == Rounding::kBfloat16
                                   ? V::to_bfloat16(exact)
                                   : hn::IfThenElse(hn::Abs(exact) < V::all(65'520),
                                                    hn::PromoteTo(wide, hn::DemoteTo(half, exact)),
                                                    exact * V::all(INFINITY));
        typename V::Part(count - i).store(numbers + i, rounded);
      }
    }
  }

  /// Calls `step(i, gradient)` for each weight.
  template <class Step>
  [[gnu::always_inline]] static void for_each_gradient(const Update<T>& job, Index first,
                                                       Index count, const T* gradient,
                                                       const Step& step) {
    const T gain = job.gain;
    const T l2 = job.l2;
    const T* weights = job.weights + first;
    if (job.offset == nullptr) {
#pragma GCC ivdep
      for (Index i = 0; i < count; ++i) step(i, (gain * gradient[i]) + (l2 * weights[i]));
      return;
    }
    const T* offset = job.offset + first;
#pragma GCC ivdep
    for (Index i = 0; i < count; ++i) step(i, (gain * gradient[i]) + (l2 * weights[i]) + offset[i]);
  }

  static void update(const Update<T>& job, Index first, Index count, const T* gradient) {
    using Kind = Update<T>::Kind;
    T* const weights = job.weights + first;
    T* const mean = job.kind == Kind::kSgd ? nullptr : job.mean + first;
    const T lr = job.lr;
    const T momentum = job.momentum;
    if (job.kind == Kind::kSgd) {
      for_each_gradient(job, first, count, gradient, [=](Index i, T g) { weights[i] -= lr * g; });
    } else if (job.kind == Kind::kAdam) {
      T* const square = job.square + first;
      for_each_gradient(job, first, count, gradient, [=, c = job.adam](Index i, T g) {
        mean[i] += c.beta1_rest * (g - mean[i]);
        square[i] += c.beta2_rest * ((g * g) - square[i]);
        weights[i] = (c.decay * weights[i]) -
                     (c.step * mean[i] / ((c.root_gain * std::sqrt(square[i])) + c.epsilon));
      });
    } else {
      for_each_gradient(job, first, count, gradient,
                        [=, looks_ahead = job.kind == Kind::kNesterov](Index i, T g) {
                          mean[i] = (momentum * mean[i]) + g;
                          weights[i] -= lr * (looks_ahead ? g + (momentum * mean[i]) : mean[i]);
                        });
    }
    round(job.rounding, weights, count);
  }

  static void mix(T a, const T* x, T b, const T* y, Index count, T* out) {
    // One loop whichever is overwritten, since that depends on timing and the bits must not.
#pragma GCC ivdep
    for (Index i = 0; i < count; ++i) out[i] = (a * x[i]) + (b * y[i]);
  }

  static void scale_pixels(const std::uint8_t* pixels, Index count, T* out) {
    for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(pixels[i]) * (T{1} / 255);
  }

  static T largest_magnitude(const T* numbers, Index count) {
    // Without their signs, floats order as integers do, with infinity and then NaN on top.
    using Unsigned = hwy::MakeUnsigned<T>;
    Unsigned largest = 0;
    for (Index i = 0; i < count; ++i) {
      const Unsigned magnitude = __builtin_bit_cast(Unsigned, numbers[i]) & (~Unsigned{0} >> 1U);
      largest = magnitude > largest ? magnitude : largest;
    }
    return __builtin_bit_cast(T, largest);
  }

  static void quantize(T* numbers, Index count, double half_of_levels, double scale) {
    const double spacing = scale / half_of_levels;
    for (Index i = 0; i < count; ++i) {
      const double level = __builtin_floor(numbers[i] * half_of_levels / scale);
      numbers[i] = static_cast<T>((level + 0.5) * spacing);
    }
  }
};

}  // namespace starling::HWY_NAMESPACE
