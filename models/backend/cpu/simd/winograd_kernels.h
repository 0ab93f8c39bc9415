// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// The transforms of Winograd's tiles; see winograd.h.
template <class T>
struct WinogradKernels {
  using V = Vectors<T>;
  using Index = V::Index;
  using Vector = V::Vector;

  /// Bᵀ d B, where Bᵀ d is (d₀ - d₂, d₁ + d₂, d₂ - d₁, d₁ - d₃).
  static void to_tiles(const TileTransform<T>& given, const T* plane, T* transformed) {
    const TileTransform<T> job = given;
    const Index* places = job.places;
    for (Index tile = 0; tile < job.tiles; ++tile, places += 16) {
      // Each store may spill into the next tile's place, which is written after it.
      for (Index at = 0; at < job.group; at += V::kLanes) {
        Vector rows[4][4];
#pragma GCC unroll 4
        for (int x = 0; x < 4; ++x) {
          Vector d[4];
#pragma GCC unroll 4
          for (int y = 0; y < 4; ++y) {
            const Index place = places[(4 * y) + x];
            d[y] = place < 0 ? Vector{} : V::load(plane + place + at);
            if (x >= 2) __builtin_prefetch(plane + place + at + job.ahead);
          }
          rows[0][x] = d[0] - d[2];
          rows[1][x] = d[1] + d[2];
          rows[2][x] = d[2] - d[1];
          rows[3][x] = d[1] - d[3];
        }
        T* out = transformed + (tile * job.group) + at;
#pragma GCC unroll 4
        for (const auto& d : rows) {
          V::store(out, d[0] - d[2]);
          V::store(out + job.stride, d[1] + d[2]);
          V::store(out + (2 * job.stride), d[2] - d[1]);
          V::store(out + (3 * job.stride), d[1] - d[3]);
          out += 4 * job.stride;
        }
      }
    }
  }

  /// Aᵀ m A, where Aᵀ m is (m₀ + m₁ + m₂, m₁ - m₂ - m₃).
  static void from_tiles(const TileTransform<T>& given, const T* transformed, T bias, T* plane) {
    const TileTransform<T> job = given;
    const Index* places = job.places;
    for (Index tile = 0; tile < job.tiles; ++tile, places += 4) {
      for (Index at = 0; at < job.group; at += V::kLanes) {
        const T* in = transformed + (tile * job.group) + at;
        Vector columns[2][4];
#pragma GCC unroll 4
        for (int y = 0; y < 4; ++y, in += 4 * job.stride) {
          const Vector second = V::load(in + job.stride);
          const Vector third = V::load(in + (2 * job.stride));
          columns[0][y] = V::load(in) + second + third;
          columns[1][y] = second - third - V::load(in + (3 * job.stride));
        }
#pragma GCC unroll 2
        for (int x = 0; x < 2; ++x) {
          const Vector* m = columns[x];
          __builtin_prefetch(plane + places[x] + at + job.ahead);
          __builtin_prefetch(plane + places[2 + x] + at + job.ahead);
          if (places[x] >= 0)
            V::store(plane + places[x] + at, m[0] + m[1] + m[2] + V::all(bias), job.group - at);
          if (places[2 + x] >= 0)
            V::store(plane + places[2 + x] + at, m[1] - m[2] - m[3] + V::all(bias), job.group - at);
        }
      }
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
