#pragma once

#include <array>
#include <vector>

#include "models/backend/cpu/aligned_vector.h"

namespace starling {

/// What is done to each number of up to three operands, a, b and c. A flag is 1 or 0.
enum class MapOp : std::uint8_t {
  kCopy,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMultiplyAdd,  ///< a b + c
  kMaximum,      ///< This and the next give NaN if either operand is.
  kMinimum,
  kAbsolute,
  kSquareRoot,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kTanh,
  kSigmoid,
  kNormalCdf,
  kFloor,
  kRound,  ///< A tie goes to the even number.
  kTruncate,
  kLess,
  kLessOrEqual,
  kEqual,
  kSelect,      ///< b where a is not 0, and otherwise c
  kKeepIfLess,  ///< 0 where b ≤ a, and otherwise c
};

/// Elementwise ops and reductions that run together, one tile of rows × columns at a time. What
/// they pass to each other stays in the nearest cache.
///
/// An instruction names its operands by slot. The slots are the accesses, then the literals, and
/// then the temporaries. A map needs the numbers of each row side by side, or else a splat, which
/// is one number in a whole vector. An access that is laid out otherwise, or whose rows are short,
/// is loaded into a temporary, or stored from one.
struct Loop {
  static constexpr int kMostSlots = 192;
  static constexpr int kMostOuterAxes = 16;
  static constexpr Index kBytesOfTemporaries = 48 << 10;
  static constexpr Index kSplatBytes = 64;

  struct Access {
    Index row_stride = 0, column_stride = 0;
    std::vector<Index> outer_strides;
  };

  struct Instruction {
    enum class Kind : std::uint8_t {
      kMap,
      kSplat,
      kLoad,
      kLoadOnce,  ///< Its temporary is its own, and is kept while the access has not moved.
      kStore,
      kSum,
      kLargest,
    };
    Kind kind{};
    MapOp op{};
    std::uint8_t result = 0;
    std::array<std::uint8_t, 3> operands{};
    std::array<bool, 3> is_splat{};
    /// Otherwise all of them have a tile's numbers side by side, and it is one long row.
    bool goes_by_row = false;
    std::int16_t fetched = -1;           ///< An access whose next tile it brings into the cache.
    std::array<Index, 4> row_strides{};  ///< Of the operands, and of the result.
  };

  /// They lie an odd number of cache lines apart. At whole pages, a load would wait for a store to
  /// another temporary.
  Index bytes_of_a_temporary(Index number_bytes) const {
    return rounded_up(tile_rows * tile_columns * number_bytes, kSplatBytes) | kSplatBytes;
  }

  std::vector<Index> outer_sizes;
  Index rows = 1, columns = 1;
  Index tile_rows = 1, tile_columns = 1;
  std::vector<Access> accesses;
  std::vector<double> literals;
  int temporaries = 0;
  std::vector<Instruction> instructions;
};

}  // namespace starling
