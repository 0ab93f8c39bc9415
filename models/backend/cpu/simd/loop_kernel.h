// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// Runs a Loop.
template <class T>
class LoopKernel {
  using V = Vectors<T>;
  using Math = VectorMath<T>;
  using Vector = V::Vector;
  using Part = V::Part;
  using Instruction = Loop::Instruction;
  static constexpr Index kLanes = V::kLanes;
  static constexpr Index kUnrolled = 4;
  static constexpr Index kStride = kUnrolled * kLanes;

 public:
  static void run(const Loop& loop, T** starts, const T* literals) {
    alignas(64) T temporaries[Loop::kBytesOfTemporaries / sizeof(T)];
    T* slots[Loop::kMostSlots];
    const T* loaded[Loop::kMostSlots];
    const Index accesses = std::ssize(loop.accesses);
    T** next = slots + accesses;
    for (Index i = 0; i < std::ssize(loop.literals); ++i)
      *next++ = const_cast<T*>(literals) + (i * (Loop::kSplatBytes / sizeof(T)));
    const Index each = loop.bytes_of_a_temporary(sizeof(T)) / Index{sizeof(T)};
    for (Index i = 0; i < loop.temporaries; ++i) *next++ = temporaries + (i * each);
    for (Index i = 0; i < accesses; ++i) loaded[i] = nullptr;

    Index counters[Loop::kMostOuterAxes];
    for (std::size_t axis = 0; axis < loop.outer_sizes.size(); ++axis) counters[axis] = 0;
    do {
      for (Index column = 0; column < loop.columns; column += loop.tile_columns) {
        for (Index row = 0; row < loop.rows; row += loop.tile_rows) {
          for (Index i = 0; i < accesses; ++i) {
            const Loop::Access& access = loop.accesses[i];
            slots[i] = starts[i] + (row * access.row_stride) + (column * access.column_stride);
          }
          const Tile tile{std::min(loop.tile_rows, loop.rows - row),
                          std::min(loop.tile_columns, loop.columns - column)};
          for (const Instruction& instruction : loop.instructions)
            execute(loop, instruction, tile, slots, loaded);
        }
      }
    } while (advance(loop, counters, starts));
  }

 private:
  struct Tile {
    Index rows, columns;
  };

  static bool advance(const Loop& loop, Index* counters, T** starts) {
    for (Index axis = std::ssize(loop.outer_sizes) - 1; axis >= 0; --axis) {
      const bool goes_on = ++counters[axis] < loop.outer_sizes[axis];
      const Index steps = goes_on ? 1 : 1 - std::exchange(counters[axis], 0);
      for (std::size_t i = 0; i < loop.accesses.size(); ++i)
        starts[i] += steps * loop.accesses[i].outer_strides[axis];
      if (goes_on) return true;
    }
    return false;
  }

  [[gnu::always_inline]] static void execute(const Loop& loop, const Instruction& instruction,
                                             Tile tile, T* const* slots, const T** loaded) {
    const int source = instruction.operands[0];
    T* const result = slots[instruction.result];
    const Index from_row = instruction.goes_by_row ? instruction.row_strides[0] : tile.columns;
    switch (instruction.kind) {
      using enum Instruction::Kind;
      case kMap:
        map(instruction, slots, instruction.goes_by_row ? tile : Tile{1, tile.rows * tile.columns});
        break;
      case kSplat:
        for (Index i = 0; i < (instruction.goes_by_row ? tile.rows : 1); ++i)
          V::store(result + (i * instruction.row_strides[3]),
                   V::all(slots[source][i * instruction.row_strides[0]]));
        break;
      case kLoadOnce:
        if (std::exchange(loaded[source], slots[source]) == slots[source]) break;
        [[fallthrough]];
      case kLoad:
        copy(tile, slots[source], loop.accesses[source].row_stride,
             loop.accesses[source].column_stride, result,
             instruction.goes_by_row ? instruction.row_strides[3] : tile.columns, 1);
        break;
      case kStore:
        copy(tile, slots[source], from_row, 1, result, loop.accesses[instruction.result].row_stride,
             loop.accesses[instruction.result].column_stride);
        break;
      case kSum:
        reduce<false>(tile, slots[source], from_row, loop.accesses[instruction.result], result);
        break;
      case kLargest:
        reduce<true>(tile, slots[source], from_row, loop.accesses[instruction.result], result);
        break;
    }
  }

  [[gnu::noinline]] static void copy(Tile tile, const T* from, Index from_row, Index from_column,
                                     T* to, Index to_row, Index to_column) {
    const Index whole = tile.columns / kLanes * kLanes;
    const Part last(tile.columns - whole);
    if (to_column == 1 && from_column == 1) {
      for (Index i = 0; i < tile.rows; ++i, from += from_row, to += to_row) {
        for (Index j = 0; j < whole; j += kLanes) V::store(to + j, V::load_apart(from + j));
        if (whole < tile.columns) last.store(to + whole, last.load(from + whole));
      }
    } else if (to_column == 1 && from_column == 0) {
      for (Index i = 0; i < tile.rows; ++i, from += from_row, to += to_row) {
        const Vector same = V::all(*from);
        for (Index j = 0; j < whole; j += kLanes) V::store(to + j, same);
        if (whole < tile.columns) last.store(to + whole, same);
      }
    } else if (to_column == 1 && from_row == 1 && tile.rows > 2) {
      MatrixKernels<T>::transpose({tile.columns, tile.rows, from, from_column, {to}, to_row});
    } else {
      for (Index i = 0; i < tile.rows; ++i, from += from_row, to += to_row) {
        for (Index j = 0; j < tile.columns; ++j) to[j * to_column] = from[j * from_column];
      }
    }
  }

  template <bool Largest>
  [[gnu::always_inline]] static Vector join(Vector a, Vector b) {
    return Largest ? Math::maximum(a, b) : a + b;
  }

  /// Joins `count` vectors that are `stride` apart, in four chains that do not wait for each other.
  template <bool Largest, class Load>
  [[gnu::always_inline]] static Vector fold(const T* next, Index count, Index stride,
                                            const Load& load) {
    const Vector nothing = V::all(Largest ? -INFINITY : 0);
    Vector chains[4] = {nothing, nothing, nothing, nothing};
    for (; count >= 4; count -= 4, next += 4 * stride) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) chains[i] = join<Largest>(chains[i], load(next + (i * stride)));
    }
    for (; count > 0; --count, next += stride) chains[0] = join<Largest>(chains[0], load(next));
    return join<Largest>(join<Largest>(chains[0], chains[1]), join<Largest>(chains[2], chains[3]));
  }

  template <bool Largest>
  static void reduce_down_columns(Tile tile, const T* from, Index from_row,
                                  const Loop::Access& access, T* to) {
    const Index together = access.row_stride == 0 ? tile.rows : 1;
    for (Index i = 0; i < tile.rows; i += together, from += from_row, to += access.row_stride) {
      for (Index j = 0; j < tile.columns; j += kLanes) {
        const Part part(tile.columns - j);
        const auto load = [&](const T* place) { return part.load(place); };
        const Vector own =
            together == 1 ? load(from + j) : fold<Largest>(from + j, together, from_row, load);
        part.store(to + j, join<Largest>(load(to + j), own));
      }
    }
  }

  template <bool Largest>
  [[gnu::noinline]] static void reduce(Tile tile, const T* from, Index from_row,
                                       const Loop::Access& access, T* to) {
    if (access.column_stride != 0) {
      reduce_down_columns<Largest>(tile, from, from_row, access, to);
      return;
    }
    const Vector nothing = V::all(Largest ? -INFINITY : 0);
    if (access.row_stride == 0 && from_row == tile.columns) tile = {1, tile.rows * tile.columns};
    const Index whole = tile.columns / kLanes;
    const Index ragged = tile.columns % kLanes;
    const auto row_of = [&](const T* row) __attribute__((always_inline)) {
      const Vector own =
          fold<Largest>(row, whole, kLanes, [](const T* place) { return V::load(place); });
      return ragged == 0 ? own
                         : join<Largest>(own, hn::LoadNOr(nothing, typename V::Tag(),
                                                          row + (whole * kLanes), ragged));
    };
    Index i = 0;
    // The lanes of several rows are summed together.
    for (; !Largest && access.row_stride == 1 && i + 4 <= tile.rows;
         i += 4, from += 4 * from_row, to += 4) {
      const Vector rows[4] = {row_of(from), row_of(from + from_row), row_of(from + (2 * from_row)),
                              row_of(from + (3 * from_row))};
      T sums[4 + kLanes];
      V::template sum_lanes_of_each<4>(rows, sums);
      for (int j = 0; j < 4; ++j) to[j] += sums[j];
    }
    for (; i < tile.rows; ++i, from += from_row, to += access.row_stride) {
      const Vector own = row_of(from);
      if constexpr (Largest) {
        const bool is_sound = hn::AllFalse(typename V::Tag(), hn::IsNaN(own));
        *to = is_sound ? std::max(*to, hn::ReduceMax(typename V::Tag(), own)) : NAN;
      } else {
        *to += V::sum_lanes(own);
      }
    }
  }

  template <class Function>
  [[gnu::always_inline]] static void each(const Instruction& instruction, T* const* slots,
                                          Tile tile, const Function& function) {
    const Index a_step = instruction.is_splat[0] ? 0 : kLanes;
    const Index b_step = instruction.is_splat[1] ? 0 : kLanes;
    const Index c_step = instruction.is_splat[2] ? 0 : kLanes;
    const std::array<Index, 4> strides = instruction.row_strides;
    const T* ahead =
        instruction.fetched < 0 ? nullptr : slots[instruction.fetched] + (tile.rows * tile.columns);
    for (Index row = 0; row < tile.rows; ++row) {
      const T* a = slots[instruction.operands[0]] + (row * strides[0]);
      const T* b = slots[instruction.operands[1]] + (row * strides[1]);
      const T* c = slots[instruction.operands[2]] + (row * strides[2]);
      T* out = slots[instruction.result] + (row * strides[3]);
      const auto next = [&](const auto& load) __attribute__((always_inline)) {
        if constexpr (std::is_invocable_v<Function, Vector>) {
          return function(load(std::exchange(a, a + a_step)));
        } else if constexpr (std::is_invocable_v<Function, Vector, Vector>) {
          return function(load(std::exchange(a, a + a_step)), load(std::exchange(b, b + b_step)));
        } else {
          return function(load(std::exchange(a, a + a_step)), load(std::exchange(b, b + b_step)),
                          load(std::exchange(c, c + c_step)));
        }
      };
      Index left = tile.columns;
      for (; left >= kStride; left -= kStride, out += kStride) {
        if (ahead != nullptr) {
          for (Index i = 0; i < kStride; i += 64 / sizeof(T)) __builtin_prefetch(ahead + i);
          ahead += kStride;
        }
        Vector results[kUnrolled];
#pragma GCC unroll 4
        for (Vector& result : results) result = next([](const T* from) { return V::load(from); });
#pragma GCC unroll 4
        for (Index i = 0; i < kUnrolled; ++i) V::store(out + (i * kLanes), results[i]);
      }
#pragma GCC unroll 1
      for (; left > 0; left -= kLanes, out += kLanes) {
        // The other lanes are ones, which no function takes the slow way for.
        Part(left).store(out, next([&](const T* from) {
                           return hn::LoadNOr(V::all(1), typename V::Tag(), from, left);
                         }));
      }
    }
  }

  [[gnu::always_inline]] static void map(const Instruction& instruction, T* const* slots,
                                         Tile tile) {
    using X = Vector;
    const auto with = [&](const auto& function) __attribute__((always_inline)) {
      each(instruction, slots, tile, function);
    };
    const auto flags = [](V::Mask mask) { return hn::IfThenElseZero(mask, V::all(1)); };
    // clang-format off
    switch (instruction.op) {
      using enum MapOp;
      case kCopy: with([](X a) { return a; }); break;
      case kAdd: with([](X a, X b) { return a + b; }); break;
      case kSubtract: with([](X a, X b) { return a - b; }); break;
      case kMultiply: with([](X a, X b) { return a * b; }); break;
      case kDivide: with([](X a, X b) { return a / b; }); break;
      case kMultiplyAdd: with([](X a, X b, X c) { return hn::MulAdd(a, b, c); }); break;
      case kMaximum: with([](X a, X b) { return Math::maximum(a, b); }); break;
      case kMinimum: with([](X a, X b) { return Math::minimum(a, b); }); break;
      case kAbsolute: with([](X a) { return hn::Abs(a); }); break;
      case kSquareRoot: with([](X a) { return hn::Sqrt(a); }); break;
      case kExp: with([](X a) { return Math::exp(a); }); break;
      case kExpm1: with([](X a) { return Math::expm1(a); }); break;
      case kLog: with([](X a) { return Math::log(a); }); break;
      case kLog1p: with([](X a) { return Math::log1p(a); }); break;
      case kTanh: with([](X a) { return Math::tanh(a); }); break;
      case kSigmoid: with([](X a) { return Math::sigmoid(a); }); break;
      case kNormalCdf: with([](X a) { return Math::normal_cdf(a); }); break;
      case kFloor: with([](X a) { return hn::Floor(a); }); break;
      case kRound: with([](X a) { return hn::Round(a); }); break;
      case kTruncate: with([](X a) { return hn::Trunc(a); }); break;
      case kLess: with([&](X a, X b) { return flags(a < b); }); break;
      case kLessOrEqual: with([&](X a, X b) { return flags(a <= b); }); break;
      case kEqual: with([&](X a, X b) { return flags(a == b); }); break;
      case kSelect: with([](X a, X b, X c) { return hn::IfThenElse(a == X{}, c, b); }); break;
      case kKeepIfLess: with([](X a, X b, X c) { return hn::IfThenZeroElse(b <= a, c); }); break;
    }
    // clang-format on
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
