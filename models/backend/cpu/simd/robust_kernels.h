// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// The inner loops of the robust aggregators; see robust_statistics.h.
template <class T>
class RobustKernels {
  using V = Vectors<T>;
  using Vector = V::Vector;
  static constexpr Index kLanes = V::kLanes;

 public:
  static bool trimmed_means(std::span<const T* const> rows, Index columns,
                            std::span<const RowPair> exchanges, Index trimmed, T* band, T* out) {
    constexpr Index kWidth = kSortedBytes / sizeof(T);
    const Index count = std::ssize(rows);
    // A finite number minus itself has no bit set, and any other gives NaN.
    Vector unsound{};
    for (Index first = 0; first < columns; first += kWidth) {
      for (Index row = 0; row < count; ++row) {
        for (Index j = 0; j < kWidth; j += kLanes) {
          __builtin_prefetch(rows[row] + first + j + (2 * kWidth), 0, 2);
          const Vector numbers =
              first + j < columns
                  ? typename V::Part(columns - first - j).load(rows[row] + first + j)
                  : Vector{};
          unsound = hn::Or(unsound, hn::Sub(numbers, numbers));
          V::store(band + (row * kWidth) + j, numbers);
        }
      }
      if (!hn::AllFalse(typename V::Tag(), hn::IsNaN(unsound))) return false;
      for (const auto [low, high] : exchanges) {
#pragma GCC unroll 16
        for (Index j = 0; j < kWidth; j += kLanes) {
          const Vector one = V::load(band + (low * kWidth) + j);
          const Vector other = V::load(band + (high * kWidth) + j);
          V::store(band + (low * kWidth) + j, hn::Min(one, other));
          V::store(band + (high * kWidth) + j, hn::Max(one, other));
        }
      }
      for (Index j = 0; j < std::min(kWidth, columns - first); j += kLanes) {
        Vector total{};
        for (Index row = trimmed; row < count - trimmed; ++row)
          total += V::load(band + (row * kWidth) + j);
        typename V::Part(columns - first - j)
            .store(out + first + j, total / V::all(static_cast<T>(count - (2 * trimmed))));
      }
    }
    return true;
  }

  static void add_squared_distances(std::span<const T* const> rows, Index first, Index end,
                                    Lookahead* next, double* out) {
    constexpr Index kLinesATile = 16;
    const Index count = std::ssize(rows);
    for (Index i = 0; i < count; i += kDown) {
      for (Index j = i; j < count; j += kAcross) {
        LookaheadShare(next, kLinesATile).fetch_lines(kLinesATile);
        distance_tile(rows, i, j, first, end, out);
      }
    }
  }

 private:
  static constexpr int kDown = Tiles::kBytes == 64 ? 6 : 4;
  static constexpr int kAcross = Tiles::kBytes == 64 ? 4 : 2;

  /// A tile that reaches past the last row takes that row again.
  static void distance_tile(std::span<const T* const> rows, Index top, Index left, Index first,
                            Index end, double* out) {
    const Index count = std::ssize(rows);
    const T* down[kDown];
    const T* across[kAcross];
    for (Index i = 0; i < kDown; ++i) down[i] = rows[std::min(top + i, count - 1)] + first;
    for (Index j = 0; j < kAcross; ++j) across[j] = rows[std::min(left + j, count - 1)] + first;
    Vector sums[kDown][kAcross] = {};
    V::fold_pairs(sums, down, across, end - first,
                  [](Vector x, Vector y, Vector sum) { return hn::MulAdd(x - y, x - y, sum); });
    T totals[(Index{kDown} * kAcross) + kLanes];
    V::template sum_lanes_of_each<kDown * kAcross>(&sums[0][0], totals);
    for (Index i = 0; i < std::min<Index>(kDown, count - top); ++i) {
      for (Index j = 0; j < std::min<Index>(kAcross, count - left); ++j)
        out[((top + i) * count) + left + j] += totals[(i * kAcross) + j];
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
