// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// The transforms of Winograd's method; see ImageKernels. Each works down and then across.
template <class T>
class WinogradKernels {
  using V = Vectors<T>;
  using Vector = V::Vector;
  using Part = V::Part;
  using Six = std::array<Vector, kTileSide>;

 public:
  static void transform_tiles(const Squares& job, const T* images, T* places) {
    to_places<kTileSide>(job, images, places, [](const Six& d) __attribute__((always_inline)) {
      constexpr double kNear = kNearPoint * kNearPoint;
      constexpr double kFar = kFarPoint * kFarPoint;
      // Each row is the polynomial that is 1 at its own point, and 0 at the others.
      const auto pair = [&](double point, double own, double other) __attribute__((always_inline)) {
        const double share = 1 / (2 * own * (own - other));
        const Vector even = add_times(-other * share, d[2], times(share, d[4]));
        const Vector odd = add_times(-other * share * point, d[1], times(share * point, d[3]));
        return std::pair{even + odd, even - odd};
      };
      const auto [near_plus, near_minus] = pair(kNearPoint, kNear, kFar);
      const auto [far_plus, far_minus] = pair(kFarPoint, kFar, kNear);
      return Six{add_times(1 / (kNear * kFar), d[4],
                           add_times(-(kNear + kFar) / (kNear * kFar), d[2], d[0])),
                 near_plus,
                 near_minus,
                 far_plus,
                 far_minus,
                 add_times(kNear * kFar, d[1], add_times(-(kNear + kFar), d[3], d[5]))};
    });
  }

  static void evaluate(int side, const Squares& job, const T* squares, T* places) {
    V::template with_tile<kTileSide - 1, 2>(side, [&](auto size) {
      constexpr int kSide = size();
      to_places<kSide>(job, squares, places, [](const Six& g) __attribute__((always_inline)) {
        const auto pair = [&](double point) __attribute__((always_inline)) {
          Vector sums[2] = {g[0], g[1]};
#pragma GCC unroll 4
          for (int i = 2; i < kSide; ++i)
            sums[i % 2] = add_times(power(point, i / 2 * 2), g[i], sums[i % 2]);
          const Vector odd = times(point, sums[1]);
          return std::pair{sums[0] + odd, sums[0] - odd};
        };
        const auto [near_plus, near_minus] = pair(kNearPoint);
        const auto [far_plus, far_minus] = pair(kFarPoint);
        return Six{g[0], near_plus, near_minus, far_plus, far_minus, g[kSide - 1]};
      });
    });
  }

  static void interpolate(int side, const Squares& job, const T* places, const T* bias,
                          T* squares) {
    V::template with_tile<kTileSide - 1, 2>(
        side, [&](auto size) { from_places<size()>(job, places, bias, squares); });
  }

 private:
  static constexpr double power(double base, int exponent) {
    double result = 1;
    for (int i = 0; i < exponent; ++i) result *= base;
    return result;
  }
  [[gnu::always_inline]] static Vector times(double factor, Vector x) {
    return V::all(static_cast<T>(factor)) * x;
  }
  [[gnu::always_inline]] static Vector add_times(double factor, Vector x, Vector sum) {
    return hn::MulAdd(V::all(static_cast<T>(factor)), x, sum);
  }

  template <int Side, class Transform>
  [[gnu::always_inline]] static void transform_down(const T* const* lines, Squares::Square square,
                                                    Index channel, const Squares& job,
                                                    const Transform& transform,
                                                    Six (&across)[kTileSide]) {
    const Part part(job.channels - channel);
    // Unrolled, these loops would need more registers than there are, for numbers and
    // addresses.
#pragma GCC unroll 1
    for (int x = 0; x < Side; ++x) {
      if (x < square.first_column || x >= square.end_column) {
#pragma GCC unroll 6
        for (Six& line : across) line[x] = hn::Zero(typename V::Tag());
        continue;
      }
      Six down;
#pragma GCC unroll 6
      for (int y = 0; y < Side; ++y) down[y] = part.load(lines[y] + channel + (x * job.pixel));
      down = transform(down);
#pragma GCC unroll 6
      for (int y = 0; y < kTileSide; ++y) across[y][x] = down[y];
    }
  }

  /// Brings a line of each of the square's pixels into the second cache.
  template <int Side>
  [[gnu::always_inline]] static void fetch(const Squares& job, Squares::Square square,
                                           const T* from) {
    for (int y = square.first_row; y < std::min(square.end_row, Side); ++y) {
      for (int x = square.first_column; x < std::min(square.end_column, Side); ++x)
        __builtin_prefetch(from + (square.corner + (y * job.line) + (x * job.pixel)), 0, 2);
    }
  }

  template <int Side, class Transform>
  [[gnu::noinline]] static void to_places(const Squares job, const T* from, T* places,
                                          const Transform& transform) {
    // The processor does not foresee reads of pixels that lie so far apart.
    constexpr Index kWideBytes = 256;
    const bool is_wide = job.pixel * Index{sizeof(T)} >= kWideBytes;
    for (Index i = 0; i < job.count; ++i) {
      const Squares::Square square = job.squares[i];
      const T* lines[Side];
#pragma GCC unroll 6
      for (int y = 0; y < Side; ++y) {
        lines[y] = y >= square.first_row && y < square.end_row
                       ? from + (square.corner + (y * job.line))
                       : static_cast<const T*>(job.zeros);
      }
      for (Index channel = 0; channel < job.channels; channel += V::kLanes) {
        if (is_wide && i + 1 < job.count) fetch<Side>(job, job.squares[i + 1], from + channel);
        Six across[kTileSide];
        transform_down<Side>(lines, square, channel, job, transform, across);
        T* out = places + (i * job.row) + channel;
#pragma GCC unroll 1
        for (const Six& line : across) {
          const Six made = transform(line);
#pragma GCC unroll 6
          for (int x = 0; x < kTileSide; ++x, out += job.place) V::store(out, made[x]);
        }
      }
    }
  }

  /// The transpose of evaluating.
  template <int Side>
  [[gnu::always_inline]] static Six gather(const Six& m) {
    const Vector near[2] = {m[1] + m[2], m[1] - m[2]};
    const Vector far[2] = {m[3] + m[4], m[3] - m[4]};
    Six y;
    y[0] = m[0] + near[0] + far[0];
#pragma GCC unroll 4
    for (int i = 1; i < Side; ++i) {
      const Vector of_far = i == Side - 1 ? add_times(power(kFarPoint, i), far[i % 2], m[5])
                                          : times(power(kFarPoint, i), far[i % 2]);
      y[i] = add_times(power(kNearPoint, i), near[i % 2], of_far);
    }
    return y;
  }

  template <int Side>
  [[gnu::always_inline]] static void gather_across(const T* in, Index stride, Six (&down)[Side]) {
#pragma GCC unroll 1
    for (int y = 0; y < kTileSide; ++y) {
      Six across;
#pragma GCC unroll 6
      for (int x = 0; x < kTileSide; ++x, in += stride) across[x] = V::load(in);
      across = gather<Side>(across);
#pragma GCC unroll 6
      for (int x = 0; x < Side; ++x) down[x][y] = across[x];
    }
  }

  template <int Side>
  [[gnu::noinline]] static void from_places(const Squares job, const T* places, const T* bias,
                                            T* to) {
    for (Index i = 0; i < job.count; ++i) {
      const Squares::Square square = job.squares[i];
      const bool is_whole = square.end_row == Side && square.end_column == Side;
      for (Index channel = 0; channel < job.channels; channel += V::kLanes) {
        const Part part(job.channels - channel);
        const T* in = places + (i * job.row) + channel;
        Six down[Side];
        gather_across<Side>(in, job.place, down);
        const Vector added = bias != nullptr ? part.load(bias + channel) : Vector{};
        T* column = to + square.corner + channel;
#pragma GCC unroll 1
        for (int x = 0; x < Side; ++x, column += job.pixel) {
          const Six made = gather<Side>(down[x]);
#pragma GCC unroll 6
          for (int y = 0; y < Side; ++y) {
            if (is_whole || (y < square.end_row && x < square.end_column))
              part.store(column + (y * job.line), made[y] + added);
          }
        }
      }
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
