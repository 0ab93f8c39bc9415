// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// The matrix products of CpuKernels.
template <class T>
struct MatrixKernels {
  using V = Vectors<T>;
  using Index = V::Index;
  using Vector = V::Vector;
  using Mask = V::Mask;
  static constexpr Index kLanes = V::kLanes;

  template <int Rows, int Columns>
  [[gnu::noinline]] static void affine_tile(const Affine<T>& job, Index row, Index column) {
    const Index depth = job.depth;
    const T* x = job.x + (row * depth);
    const T* weight = job.weight + (column * depth);
    Vector sums[Rows][Columns] = {};
    const auto add = [&](Index k, const auto& keep) {
      Vector weights[Columns];
#pragma GCC unroll 8
      for (int j = 0; j < Columns; ++j) weights[j] = keep(V::load(weight + (j * depth) + k));
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const Vector inputs = V::load(x + (i * depth) + k);
#pragma GCC unroll 8
        for (int j = 0; j < Columns; ++j) sums[i][j] += inputs * weights[j];
      }
    };
    if (const Index ragged = depth % kLanes; ragged != 0) {
      const Mask fresh = V::last_lanes(ragged);
      add(depth - kLanes, [&](Vector all) { return hn::IfThenElseZero(fresh, all); });
    }
    LookaheadShare ahead(job.lookahead, depth / kLanes);
    for (Index k = 0; k + kLanes <= depth; k += kLanes) {
      ahead.fetch_a_line();
      add(k, [](Vector all) { return all; });
    }
    T totals[(Rows * Columns) + kLanes];
    V::template sum_lanes_of_each<Rows * Columns>(&sums[0][0], totals);
    T* out = job.out + (row * job.columns) + column;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Columns; ++j) {
        out[(i * job.columns) + j] = totals[(i * Columns) + j] + job.bias[column + j];
      }
    }
  }

  static void narrow_affine(const Affine<T>& job) {
    for (Index i = 0; i < job.rows; ++i) {
      for (Index j = 0; j < job.columns; ++j) {
        T sum = job.bias[j];
        for (Index k = 0; k < job.depth; ++k) {
          sum += job.x[(i * job.depth) + k] * job.weight[(j * job.depth) + k];
        }
        job.out[(i * job.columns) + j] = sum;
      }
    }
  }

  static void affine(const Affine<T>& job) {
    if (job.depth < kLanes) {
      narrow_affine(job);
      return;
    }
    for (Index column = 0; column < job.columns;) {
      column +=
          V::template with_tile<Tiles::kAffineColumns>(job.columns - column, [&](auto columns) {
            for (Index row = 0; row < job.rows;) {
              row += V::template with_tile<Tiles::kAffineRows>(job.rows - row, [&](auto rows) {
                affine_tile<rows(), columns()>(job, row, column);
              });
            }
          });
    }
  }

  template <int Rows, int Width, bool Ragged>
  [[gnu::noinline]] static void product_tile(const Product<T>& job, Index row, Index column,
                                             const T* b, Index b_stride) {
    const Index columns = job.columns;
    const Index row_stride = job.a_row_stride;
    const T* a = job.a + (row * row_stride);

    Vector sums[Rows][Width] = {};
    LookaheadShare ahead(job.lookahead, job.depth);
    for (Index k = job.depth; k > 0; --k, a += job.a_depth_stride, b += b_stride) {
      ahead.fetch_a_line();
      Vector strip[Width];
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j) strip[j] = V::load(b + (j * kLanes));
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
        for (int j = 0; j < Width; ++j) sums[i][j] += V::all(a[i * row_stride]) * strip[j];
      }
    }
    T* c = job.c + (row * columns) + column;
    const T alpha = job.alpha;
    const T beta = job.beta;
    const bool rounds = job.rounds_to_bfloat16;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j) {
        T* place = c + (i * columns) + (j * kLanes);
        Vector result = V::all(alpha) * sums[i][j];
        if (beta != 0) result = hn::MulAdd(V::all(beta), V::load(place), result);
        if (rounds) result = V::to_bfloat16(result);
        if constexpr (Ragged)
          result = hn::IfThenElse(V::last_lanes(columns % kLanes), result, V::load(place));
        V::store(place, result);
      }
    }
  }

  static void narrow_product(const Product<T>& job) {
    for (Index i = 0; i < job.rows; ++i) {
      for (Index j = 0; j < job.columns; ++j) {
        T sum = 0;
        for (Index k = 0; k < job.depth; ++k) {
          sum += job.a[(i * job.a_row_stride) + (k * job.a_depth_stride)] *
                 job.b[(k * job.columns) + j];
        }
        T& result = job.c[(i * job.columns) + j];
        result = (job.alpha * sum) + (job.beta != 0 ? job.beta * result : 0);
        if (job.rounds_to_bfloat16) result = hn::GetLane(V::to_bfloat16(V::all(result)));
      }
    }
  }

  static void product(const Product<T>& job) {
    if (job.columns < kLanes) {
      narrow_product(job);
      return;
    }
    // A shallow product is bound by reading and writing c, which is fastest along its rows. A deep
    // one is bound by reading b, and a strip of that fits in the nearest cache.
    constexpr Index kDeep = 32;
    const Index band = job.depth > kDeep ? job.rows : Tiles::kProductRows;
    for (Index first = 0; first < job.rows; first += band) {
      const Index last = first + band < job.rows ? first + band : job.rows;
      Index column = 0;
      while (column + kLanes <= job.columns) {
        column += kLanes * V::template with_tile<Tiles::kProductVectors>(
                               (job.columns - column) / kLanes, [&](auto width) {
                                 product_strip<width(), false>(job, first, last, column,
                                                               job.b + column, job.columns);
                               });
      }
      if (column < job.columns)
        product_strip<1, true>(job, first, last, job.columns - kLanes, job.b + job.columns - kLanes,
                               job.columns);
    }
  }

  template <int Width, bool Ragged>
  static void product_strip(const Product<T>& job, Index row, Index last_row, Index column,
                            const T* b, Index b_stride) {
    while (row < last_row)
      row += V::template with_tile<Tiles::kProductRows>(last_row - row, [&](auto rows) {
        product_tile<rows(), Width, Ragged>(job, row, column, b, b_stride);
      });
  }

  /// Calls `body(vectors, first column, place in the packed weight)`. The last strip may overlap
  /// the one before.
  template <class Body>
  static void for_each_strip(const Affine<T>& job, const Body& body) {
    for (Index done = 0; done < job.columns;) {
      done += kLanes * V::template with_tile<Tiles::kProductVectors>(
                           (job.columns - done + kLanes - 1) / kLanes, [&](auto width) {
                             const Index last_start = job.columns - (width() * kLanes);
                             body(width, done < last_start ? done : last_start, done * job.depth);
                           });
    }
  }

  static void pack(const Affine<T>& job, T* packed) {
    for_each_strip(job, [&](auto width, Index column, Index place) {
      for (Index k = 0; k < job.depth; ++k) {
        for (Index j = 0; j < width() * kLanes; ++j)
          packed[place++] = job.weight[((column + j) * job.depth) + k];
      }
    });
  }

  static void packed_affine(const Affine<T>& job) {
    const Product<T> product{job.rows, job.columns, job.depth, job.x, job.depth,
                             1,        nullptr,     job.out,   1,     0};
    for_each_strip(job, [&](auto width, Index column, Index place) {
      product_strip<width(), false>(product, 0, job.rows, column, job.weight + place,
                                    width() * kLanes);
    });
    for (Index i = 0; i < job.rows; ++i) {
      for (Index j = 0; j < job.columns; ++j) job.out[(i * job.columns) + j] += job.bias[j];
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
