// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Shapes of tiles whose sums fit in the registers.
struct Tiles {
  static constexpr int kBytes = HWY_MAX_BYTES;
  static constexpr bool kMasksAreFree = HWY_TARGET <= HWY_AVX3;
  static constexpr int kDotRows = kBytes > 16 ? 5 : 3;
  static constexpr int kDotColumns = kBytes == 64 ? 4 : 2;
  static constexpr int kVectors = kBytes == 64 ? 4 : 2;

  /// Each row also takes a register for its address.
  static constexpr int rows_for(int vectors) {
    return std::min(((kBytes == 64 ? 32 : 16) - vectors - 1) / vectors, 10);
  }
};

// The compiler keeps plain arrays of vectors in registers.
// NOLINTBEGIN(modernize-avoid-c-arrays)

/// Short names for Highway's widest vectors, and the loops that the kernels share.
template <class T>
struct Vectors {
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  using Mask = hn::Mask<Tag>;
  static constexpr Index kLanes = Tiles::kBytes / sizeof(T);

  static Vector all(T number) { return hn::Set(Tag(), number); }
  static Vector load(const T* from) { return hn::LoadU(Tag(), from); }
  static void store(T* to, Vector vector) { hn::StoreU(vector, Tag(), to); }
  /// A loop that copies with this is not turned into a call, which short rows would not be worth.
  static Vector load_apart(const T* from) { return load(from) * all(1); }

  /// The first `count` lanes of a vector, or all of them. It touches no memory beyond those.
  class Part {
   public:
    explicit Part(Index count)
        : count_(std::min(count, kLanes)), mask_(hn::FirstN(Tag(), count_)) {}

    [[gnu::always_inline]] Vector load(const T* from) const {
      if constexpr (Tiles::kMasksAreFree) return hn::MaskedLoad(mask_, Tag(), from);
      return count_ == kLanes ? Vectors::load(from) : hn::LoadN(Tag(), from, count_);
    }
    [[gnu::always_inline]] void store(T* to, Vector vector) const {
      if constexpr (Tiles::kMasksAreFree) {
        hn::BlendedStore(vector, mask_, Tag(), to);
      } else if (count_ == kLanes) {
        Vectors::store(to, vector);
      } else {
        store_some(to, vector, count_);
      }
    }

   private:
    [[gnu::noinline]] static void store_some(T* to, Vector vector, Index count) {
      hn::StoreN(vector, Tag(), to, count);
    }

    Index count_;
    Mask mask_;
  };

  /// To the nearest, and away from zero in a tie, which takes half the instructions of a tie to
  /// even.
  static Vector to_bfloat16(Vector vector) {
    if constexpr (sizeof(T) == 4) {
      const hn::RebindToUnsigned<Tag> bits;
      return hn::BitCast(
          Tag(), (hn::BitCast(bits, vector) + hn::Set(bits, 0x8000)) & hn::Set(bits, 0xffff0000));
    }
    return vector;
  }

  static T sum_lanes(Vector vector) { return hn::ReduceSum(Tag(), vector); }

  /// Cuts both vectors into pieces of `Half` lanes, and adds each pair of neighbouring pieces.
  template <int Half, int... Lane>
  static Vector add_halves(Vector a, Vector b, std::integer_sequence<int, Lane...> /*lanes*/) {
    return Vector{__builtin_shufflevector(a.raw, b.raw, (Lane + (Lane / Half * Half))...)} +
           Vector{__builtin_shufflevector(a.raw, b.raw, (Lane + (Lane / Half * Half) + Half)...)};
  }

  /// Sums the lanes of each of `Count` vectors, in a third of the instructions that sum_lanes would
  /// take. It writes whole vectors.
  template <int Count, int Width = kLanes>
  [[gnu::always_inline]] static void sum_lanes_of_each(const Vector* vectors, T* sums) {
    if constexpr (Width == 1) {
      for (int i = 0; i < Count; ++i) store(sums + (i * kLanes), vectors[i]);
    } else {
      Vector folded[(Count + 1) / 2];
#pragma GCC unroll 16
      for (int i = 0; i < Count; i += 2) {
        const Vector next = vectors[i + 1 < Count ? i + 1 : i];
        folded[i / 2] =
            add_halves<Width / 2>(vectors[i], next, std::make_integer_sequence<int, kLanes>());
      }
      sum_lanes_of_each<(Count + 1) / 2, Width / 2>(folded, sums);
    }
  }

  /// For each row of `a` and each of `b`, folds their first `depth` numbers into a vector of sums:
  /// sum = fold(from a, from b, sum).
  template <int Rows, int Columns, class Fold>
  [[gnu::always_inline]] static void fold_pairs(Vector (&sums)[Rows][Columns], const T* const* a,
                                                const T* const* b, Index depth, const Fold& fold) {
    const auto add = [&](Index k, const auto& read) __attribute__((always_inline)) {
      Vector right[Columns];
#pragma GCC unroll 8
      for (int j = 0; j < Columns; ++j) right[j] = read(b[j] + k);
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const Vector left = read(a[i] + k);
#pragma GCC unroll 8
        for (int j = 0; j < Columns; ++j) sums[i][j] = fold(left, right[j], sums[i][j]);
      }
    };
    if (const Index ragged = depth % kLanes; ragged != 0)
      add(depth - ragged, [last = Part(ragged)](const T* from) { return last.load(from); });
    for (Index k = 0; k + kLanes <= depth; k += kLanes)
      add(k, [](const T* from) { return load(from); });
  }

  /// Calls `body` with the largest tile size up to Most that `left` can fill, and returns it.
  template <int Most, int Least = 1, class Body>
  [[gnu::always_inline]] static int with_tile(Index left, const Body& body) {
    if constexpr (Most > Least) {
      if (left < Most) return with_tile<Most - 1, Least>(left, body);
    }
    body(std::integral_constant<int, Most>());
    return Most;
  }

  /// Covers `count` with tiles of nearly equal size up to Most, calling `body(size, first)`.
  template <int Most, class Body>
  static void in_even_tiles(Index count, const Body& body) {
    Index tiles = parts_of(count, Most);
    Index size = Most;
    for (Index first = 0; first < count; --tiles) {
      while ((size - 1) * tiles >= count - first) --size;
      first += with_tile<Most>(size, [&](auto tile) { body(tile, first); });
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
