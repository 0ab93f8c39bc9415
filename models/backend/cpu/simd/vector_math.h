// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

/// Functions of whole vectors, with the C library's results for infinities and NaN. Floats are
/// right to a few roundings. Doubles serve to check, and are left to the C library.
template <class T>
struct VectorMath {
  using V = Vectors<T>;
  using Vector = V::Vector;
  using Tag = V::Tag;
  static constexpr bool kIsDouble = sizeof(T) == 8;

  [[gnu::noinline]] static Vector lane_by_lane(Vector x, T (*function)(T)) {
    std::array<T, V::kLanes> lanes{};
    V::store(lanes.data(), x);
    for (T& lane : lanes) lane = function(lane);
    return V::load(lanes.data());
  }

  /// Highway's functions hold only between two bounds.
  template <class Fast>
  [[gnu::always_inline]] static Vector where_within(Vector x, T low, T high, const Fast& fast,
                                                    T (*exact)(T)) {
    if constexpr (!kIsDouble) {
      if (hn::AllTrue(Tag(), hn::And(x > V::all(low), x < V::all(high)))) return fast(x);
    }
    return lane_by_lane(x, exact);
  }

  static Vector maximum(Vector a, Vector b) {
    return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(b)), b, a);
  }
  static Vector minimum(Vector a, Vector b) {
    return hn::IfThenElse(hn::Or(b < a, hn::IsNaN(b)), b, a);
  }
  /// It leaves NaN as it is. So do x86's own instructions, if it is their second operand.
  static Vector within(Vector x, T low, T high) {
    if constexpr (HWY_ARCH_X86) return hn::Min(V::all(high), hn::Max(V::all(low), x));
    return minimum(maximum(x, V::all(low)), V::all(high));
  }

  /// For floats: a whole n and a small p such that eˣ = 2ⁿ (1 + p). Masks give minus infinity all
  /// the time, which Highway's own function does not take.
  [[gnu::always_inline]] static std::pair<Vector, Vector> split_power(Vector x) {
    constexpr T kHighPartOfLn2 = 0.693359375F;
    const Vector n = hn::Round(x * V::all(std::numbers::log2e_v<T>));
    Vector r = hn::NegMulAdd(n, V::all(kHighPartOfLn2), x);
    r = hn::NegMulAdd(n, V::all(std::numbers::ln2 - kHighPartOfLn2), r);
    Vector series = V::all(T{1} / 5040);
#pragma GCC unroll 8
    for (const T factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F})
      series = hn::MulAdd(series, r, V::all(1 / factorial));
    return {n, series * r};
  }
  [[gnu::always_inline]] static Vector times_power_of_two(Vector x, Vector n) {
    if constexpr (HWY_TARGET <= HWY_AVX3) return hn::MulByFloorPow2(x, n);
    // In two halves, each of which is a normal number.
    const hn::RebindToSigned<Tag> bits;
    const auto power = [&](auto exponent) {
      return hn::BitCast(Tag(), hn::ShiftLeft<23>(exponent + hn::Set(bits, 127)));
    };
    const auto whole = hn::ConvertInRangeTo(bits, n);
    const auto half = hn::ShiftRight<1>(whole);
    return x * power(half) * power(whole - half);
  }

  [[gnu::always_inline]] static Vector exp(Vector x) {
    if constexpr (kIsDouble) {
      return lane_by_lane(x, [](T lane) { return std::exp(lane); });
    } else {
      const auto [n, rest] = split_power(within(x, -110, 110));
      return times_power_of_two(rest + V::all(1), n);
    }
  }
  [[gnu::always_inline]] static Vector expm1(Vector x) {
    return where_within(
        x, -INFINITY, 80, [](auto y) { return small_expm1(within(y, -80, 80)); },
        [](T lane) { return std::expm1(lane); });
  }
  [[gnu::always_inline]] static Vector small_expm1(Vector x) {
    const auto [n, rest] = split_power(x);
    const Vector power = times_power_of_two(V::all(1), n);
    return hn::MulAdd(power, rest, power - V::all(1));
  }
  static Vector log(Vector x) {
    return where_within(
        x, 1e-37, 1e38, [](Vector y) { return hn::Log(Tag(), y); },
        [](T lane) { return std::log(lane); });
  }
  static Vector log1p(Vector x) {
    return where_within(
        x, -1, 1e38, [](Vector y) { return hn::Log1p(Tag(), y); },
        [](T lane) { return std::log1p(lane); });
  }
  [[gnu::always_inline]] static Vector tanh(Vector x) {
    if constexpr (kIsDouble) {
      return lane_by_lane(x, [](T lane) { return std::tanh(lane); });
    } else {
      const Vector grown = small_expm1(within(x + x, -20, 20));
      return grown / (grown + V::all(2));
    }
  }
  [[gnu::always_inline]] static Vector sigmoid(Vector x) {
    return V::all(1) / (V::all(1) + exp(hn::Neg(x)));
  }

  /// For floats it is formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8.
  [[gnu::always_inline]] static Vector normal_cdf(Vector x) {
    if constexpr (kIsDouble) {
      return lane_by_lane(x, [](T lane) { return std::erfc(-lane / std::numbers::sqrt2) / 2; });
    } else {
      constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
      const Vector t = V::all(1) / hn::MulAdd(hn::Abs(x), V::all(0.2316419F), V::all(1));
      Vector series = V::all(kPeak * 1.330274429);
#pragma GCC unroll 8
      for (const double term : {-1.821255978, 1.781477937, -0.356563782, 0.319381530})
        series = hn::MulAdd(series, t, V::all(static_cast<T>(kPeak * term)));
      const Vector tail = series * t * exp(x * x * V::all(-0.5));
      return hn::IfThenElse(x < Vector{}, tail, V::all(1) - tail);
    }
  }
};

}  // namespace starling::HWY_NAMESPACE
