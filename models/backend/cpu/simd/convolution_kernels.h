// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// The convolutions of CpuKernels.
template <class T>
class ConvolutionKernels {
  using V = Vectors<T>;
  using Index = V::Index;
  using Vector = V::Vector;
  static constexpr Index kLanes = V::kLanes;

 public:
  static void stencil(const Stencil<T>& job) {
    // A stretch of b stays in the nearest cache while all the rows read it.
    for (Index line = 0; line < job.lines; ++line) {
      V::template in_even_tiles<Tiles::kProductVectors>(
          job.width / kLanes, [&](auto width, Index first) {
            constexpr int kWidth = width();
            V::template in_even_tiles<Tiles::kStencilRows>(job.rows, [&](auto rows, Index row) {
              stencil_tile<rows(), kWidth>(job, row, line, first * kLanes);
            });
          });
    }
  }

  static void correlation(const Correlation<T>& job) {
    // A band of lines of a's tile stays in the nearest cache while all the columns read it.
    constexpr Index kBandBytes = 5 << 10;
    const Index bands = ((job.lines * job.width * Index{sizeof(T)}) + kBandBytes - 1) / kBandBytes;
    const Index most_lines = (job.lines + bands - 1) / bands;
    Correlation<T> band = job;
    for (Index line = 0; line < job.lines; line += most_lines, band.beta = 1) {
      band.lines = job.lines - line < most_lines ? job.lines - line : most_lines;
      band.a.data = job.a.data + (line * job.a.line);
      band.b.data = job.b.data + (line * job.b.line);
      V::template in_even_tiles<Tiles::kAffineColumns>(job.rows, [&](auto rows, Index row) {
        constexpr int kRows = rows();
        V::template in_even_tiles<Tiles::kCorrelationColumns>(
            job.columns, [&](auto columns, Index column) {
              correlation_tile<kRows, columns()>(band, row, column);
            });
      });
    }
  }

 private:
  template <int Rows, int Width>
  [[gnu::noinline]] static void stencil_tile(const Stencil<T>& job, Index row, Index line,
                                             Index first) {
    const Index row_stride = job.a_row_stride;
    const T* a = job.a + (row * row_stride);
    const T* b = job.b.data + (line * job.b.line) + first;
    Vector sums[Rows][Width] = {};
    for (Index k = 0; k < job.depth; ++k, a += job.a_depth_stride) {
      Vector strip[Width];
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j) strip[j] = V::load(b + job.b.offsets[k] + (j * kLanes));
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
        for (int j = 0; j < Width; ++j) sums[i][j] += V::all(a[i * row_stride]) * strip[j];
      }
    }
    T* c = job.c.data + (line * job.c.line) + first;
    const T* bias = job.bias;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      T* place = c + job.c.offsets[row + i];
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j, place += kLanes) {
        V::store(place, sums[i][j] + (bias != nullptr ? V::all(bias[row + i]) : V::load(place)));
      }
    }
  }

  template <int Rows, int Columns>
  [[gnu::noinline]] static void correlation_tile(const Correlation<T>& job, Index row,
                                                 Index column) {
    Vector sums[Rows][Columns] = {};
    for (Index line = 0; line < job.lines; ++line) {
      const T* a = job.a.data + (line * job.a.line);
      const T* b = job.b.data + (line * job.b.line);
      for (Index at = 0; at < job.width; at += kLanes) {
        Vector left[Rows];
#pragma GCC unroll 8
        for (int i = 0; i < Rows; ++i) left[i] = V::load(a + job.a.offsets[row + i] + at);
#pragma GCC unroll 8
        for (int j = 0; j < Columns; ++j) {
          const Vector right = V::load(b + job.b.offsets[column + j] + at);
#pragma GCC unroll 8
          for (int i = 0; i < Rows; ++i) sums[i][j] += left[i] * right;
        }
      }
    }
    T totals[(Rows * Columns) + kLanes];
    V::template sum_lanes_of_each<Rows * Columns>(&sums[0][0], totals);
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Columns; ++j) {
        T& out = job.out[((row + i) * job.columns) + column + j];
        out = (job.alpha * totals[(i * Columns) + j]) + (job.beta != 0 ? job.beta * out : 0);
      }
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
