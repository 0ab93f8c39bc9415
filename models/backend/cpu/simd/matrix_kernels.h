// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// The matrix products of CpuKernels.
template <class T>
class MatrixKernels {
  using V = Vectors<T>;
  using Vector = V::Vector;
  using Part = V::Part;
  static constexpr Index kLanes = V::kLanes;

 public:
  static void product(const Product<T>& job) {
    // A shallow product is bound by reading and writing c, which is fastest along its rows. A deep
    // one is bound by reading b, and a strip of that fits in the nearest cache.
    constexpr Index kBandTiles = 4;
    const bool is_banded = job.depth <= kShallowProduct && job.columns > Tiles::kVectors * kLanes;
    const Index band = is_banded ? kBandTiles * Tiles::rows_for(Tiles::kVectors) : job.rows;
    // Where masks cost something, only a ragged vector of its own has one.
    const Index vectors =
        Tiles::kMasksAreFree ? parts_of(job.columns, kLanes) : job.columns / kLanes;
    for (Index first = 0; first < job.rows; first += band) {
      const Index rows = std::min(band, job.rows - first);
      V::template in_even_tiles<Tiles::kVectors>(vectors, [&](auto width, Index vector) {
        if (Tiles::kMasksAreFree && (vector + width()) * kLanes > job.columns) {
          strip<width(), Tiles::kMasksAreFree>(job, first, rows, vector * kLanes);
        } else {
          strip<width(), false>(job, first, rows, vector * kLanes);
        }
      });
      if constexpr (!Tiles::kMasksAreFree) {
        if (vectors * kLanes < job.columns) strip<1, true>(job, first, rows, vectors * kLanes);
      }
    }
  }

  static void dot_products(const Product<T>& job, const DotRuns& runs) {
    // Few columns stay in the cache while the rows pass, and otherwise the rows do.
    const Index band = job.columns < kLanes ? 4 * Tiles::kDotRows : job.rows;
    for (Index first = 0; first < job.rows; first += band) {
      V::template in_even_tiles<Tiles::kDotColumns>(job.columns, [&](auto columns, Index column) {
        constexpr int kColumns = columns();
        V::template in_even_tiles<Tiles::kDotRows>(
            std::min(band, job.rows - first), [&](auto rows, Index row) {
              LookaheadShare(job.lookahead, job.depth / kLanes).fetch_lines(job.depth / kLanes);
              dot_tile<rows(), kColumns>(job, runs, first + row, column);
            });
      });
    }
  }

  static void copy_rows(const T* from, const DepthStep* steps, Index rows, Index columns, T* to,
                        Index to_stride) {
    constexpr Index kAhead = 8;
    for (Index k = 0; k < rows; ++k, to += to_stride) {
      const T* later = from + steps[std::min(k + kAhead, rows - 1)].b;
      for (Index j = 0; j < columns; j += kLanes) {
        __builtin_prefetch(later + j);
        V::store(to + j, Part(columns - j).load(from + steps[k].b + j));
      }
    }
  }

  static void transpose(const Transposition<T>& job) {
    // A band's rows are read as streams, and each row of the result gets several lines at a time.
    constexpr Index kBand = 2 * kLanes;
    for (Index first = 0; first < job.rows; first += kBand) {
      for (Index column = 0; column < job.columns; column += kLanes) {
        for (Index row = first; row < std::min(first + kBand, job.rows); row += kLanes) {
          if (row + kLanes <= job.rows && column + kLanes <= job.columns) {
            transpose_block<true>(job, row, column);
          } else {
            transpose_block<false>(job, row, column);
          }
        }
      }
    }
  }

 private:
  template <int Width, bool Ragged>
  static void strip(const Product<T>& job, Index first, Index rows, Index column) {
    // Doubles serve to check, and are not worth the compiler's time for every tile.
    constexpr int kMostRows = sizeof(T) == 8 ? 4 : Tiles::rows_for(Width);
    // The tiles are of two sizes, which differ by one.
    const Index tiles = parts_of(rows, kMostRows);
    const Index size =
        tiles == 1 ? rows : static_cast<std::uint32_t>(rows) / static_cast<std::uint32_t>(tiles);
    const Index middle = first + ((rows - (size * tiles)) * (size + 1));
    for (const auto& [count, from, end] :
         {std::array{size + 1, first, middle}, std::array{size, middle, first + rows}}) {
      if (from < end)
        V::template with_tile<kMostRows>(
            count, [&](auto own) { product_tiles<own(), Width, Ragged>(job, from, end, column); });
    }
  }

  template <int Rows, int Width, bool Ragged>
  [[gnu::noinline]] static void product_tiles(const Product<T>& job, Index first, Index end,
                                              Index column) {
    const Part last(job.columns - column - ((Width - 1) * kLanes));
    for (Index row = first; row < end; row += Rows)
      product_tile<Rows, Width, Ragged>(job, row, column, last);
  }

  /// It is one function, so that its sums stay in registers.
  template <int Rows, int Width, bool Ragged>
  // NOLINTNEXTLINE(readability-function-cognitive-complexity)
  [[gnu::always_inline]] static void product_tile(const Product<T>& job, Index row, Index column,
                                                  Part last) {
    const auto load = [&](const T* from, int j) __attribute__((always_inline)) {
      return Ragged && j == Width - 1 ? last.load(from + (j * kLanes))
                                      : V::load(from + (j * kLanes));
    };
    const T* a[Rows];
#pragma GCC unroll 16
    for (int i = 0; i < Rows; ++i) a[i] = job.a + job.a_rows[row + i];
    const T* const b = job.b + column;
    Vector sums[Rows][Width] = {};
    if (job.row_bias != nullptr) {
#pragma GCC unroll 16
      for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
        for (int j = 0; j < Width; ++j) sums[i][j] = V::all(job.row_bias[row + i]);
      }
    }
    for (const DepthStep *step = job.steps, *end = step + job.depth; step != end; ++step) {
      Vector strip[Width];
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j) strip[j] = load(b + step->b, j);
#pragma GCC unroll 16
      for (int i = 0; i < Rows; ++i) {
        const Vector factor = V::all(a[i][step->a]);
#pragma GCC unroll 8
        for (int j = 0; j < Width; ++j) sums[i][j] = hn::MulAdd(factor, strip[j], sums[i][j]);
      }
    }

    T* const c = job.c + column;
    const Index* const c_rows = job.c_rows + row;
    // Calls `finish(i)` and then stores that row, since rows of c may overlap.
    const auto store = [&](const auto& finish) __attribute__((always_inline)) {
#pragma GCC unroll 16
      for (int i = 0; i < Rows; ++i) {
        finish(i);
        T* const own = c + c_rows[i];
#pragma GCC unroll 8
        for (int j = 0; j < Width; ++j) {
          if (Ragged && j == Width - 1) {
            last.store(own + (j * kLanes), sums[i][j]);
          } else {
            V::store(own + (j * kLanes), sums[i][j]);
          }
        }
      }
    };
    const Vector alpha = V::all(job.alpha);
    if (job.d == nullptr) {
      store([&, scales = job.alpha != 1](int i) __attribute__((always_inline)) {
#pragma GCC unroll 8
        for (int j = 0; j < Width && scales; ++j) sums[i][j] *= alpha;
      });
      return;
    }
    const T* const d = job.d + column;
    const Index* const d_rows = job.d_rows + row;
    const auto store_with_d = [&](const auto& join) __attribute__((always_inline)) {
      store([&](int i) __attribute__((always_inline)) {
#pragma GCC unroll 8
        for (int j = 0; j < Width; ++j) sums[i][j] = join(sums[i][j], load(d + d_rows[i], j));
      });
    };
    const bool rounds = job.rounds_to_bfloat16;
    if (job.beta == 1 && !rounds) {
      store_with_d([&](Vector sum, Vector added) { return hn::MulAdd(alpha, sum, added); });
      return;
    }
    store_with_d([&, beta = V::all(job.beta)](Vector sum, Vector added)
                     __attribute__((always_inline)) {
                       const Vector both = hn::MulAdd(beta, added, alpha * sum);
                       return rounds ? V::to_bfloat16(both) : both;
                     });
  }

  template <int Rows, int Columns>
  [[gnu::noinline]] static void dot_tile(const Product<T>& job, const DotRuns& runs, Index row,
                                         Index column) {
    const Index depth = job.depth;
    const T* a[Rows];
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) a[i] = job.a + job.a_rows[row + i];
    const T* b[Columns];
#pragma GCC unroll 8
    for (int j = 0; j < Columns; ++j) b[j] = job.b + runs.b_columns[column + j];
    Vector sums[Rows][Columns] = {};
    for (Index left = runs.runs; left > 0; --left) {
      V::fold_pairs(sums, a, b, depth,
                    [](Vector x, Vector y, Vector sum) { return hn::MulAdd(x, y, sum); });
      if (left == 1) break;
      for (const T*& next : a) next += runs.stride.a;
      for (const T*& next : b) next += runs.stride.b;
    }
    T totals[(Index{Rows} * Columns) + kLanes];
    V::template sum_lanes_of_each<Rows * Columns>(&sums[0][0], totals);
    const hn::CappedTag<T, 4> few;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (Index j = 0; j < Columns; j += hn::MaxLanes(few)) {
        auto sum = hn::Set(few, job.alpha) * hn::LoadU(few, totals + (i * Columns) + j);
        if (job.d != nullptr) {
          const auto added = hn::LoadN(few, job.d + job.d_rows[row + i] + column + j, Columns - j);
          sum = hn::MulAdd(hn::Set(few, job.beta), added, sum);
        }
        hn::StoreN(sum, few, job.c + job.c_rows[row + i] + column + j, Columns - j);
      }
    }
  }

  template <bool Whole>
  static void transpose_block(const Transposition<T>& job, Index row, Index column) {
    const typename V::Tag tag;
    const Index rows = Whole ? kLanes : job.rows - row;
    const Index columns = Whole ? kLanes : job.columns - column;
    const Part read(columns);
    const Part written(rows);
    const T* from = job.from + (row * job.from_stride) + column;
    Vector lines[kLanes];
#pragma GCC unroll 16
    for (Index i = 0; i < kLanes; ++i)
      lines[i] = i < rows ? read.load(from + (i * job.from_stride)) : Vector{};
#pragma GCC unroll 4
    for (Index stage = 1; stage < kLanes; stage *= 2) {
      Vector mixed[kLanes];
#pragma GCC unroll 8
      for (Index i = 0; i < kLanes / 2; ++i) {
        mixed[2 * i] = hn::InterleaveWholeLower(tag, lines[i], lines[i + (kLanes / 2)]);
        mixed[(2 * i) + 1] = hn::InterleaveWholeUpper(tag, lines[i], lines[i + (kLanes / 2)]);
      }
#pragma GCC unroll 16
      for (Index i = 0; i < kLanes; ++i) lines[i] = mixed[i];
    }
    const Blend<T> to = job.to;
    T* target = to.target + (column * job.to_stride) + row;
    const Index stride = job.to_stride;
    const Index before_stride = job.before_stride;
#pragma GCC unroll 16
    for (Index j = 0; j < kLanes; ++j, target += stride) {
      if (j >= columns) break;
      Vector result = V::all(to.alpha) * lines[j];
      if (to.before != nullptr)
        result = hn::MulAdd(V::all(to.beta),
                            written.load(to.before + ((column + j) * before_stride) + row), result);
      written.store(target, result);
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
