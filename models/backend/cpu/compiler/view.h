#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>
#include <span>

#include "models/backend/cpu/aligned_vector.h"

namespace starling::compiler {

using Extents = boost::container::small_vector<Index, 6>;

class Graph;

/// Some numbers of a buffer, or one number that is known, as an array with any strides.
struct View {
  static constexpr int kLiteral = -1;

  View() = default;
  View(double number) : literal(number) {}  // NOLINT(google-explicit-constructor)

  bool is_literal() const { return buffer == kLiteral; }
  bool is(double number) const { return is_literal() && literal == number; }
  Index axes() const { return std::ssize(sizes); }
  /// An axis below 0 counts from the last.
  Index size(Index axis) const { return sizes[axis < 0 ? axis + axes() : axis]; }
  Index stride(Index axis) const { return strides[axis < 0 ? axis + axes() : axis]; }
  Index count() const;
  /// Leaving out those that it only repeats.
  Index distinct_count() const { return without_repeats().count(); }
  /// Whether the numbers along that axis lie side by side.
  bool is_dense_along(Index axis) const { return size(axis) == 1 || stride(axis) == 1; }
  bool is_contiguous() const;
  /// Its axes, from the outermost in memory to the innermost.
  Extents order() const;
  /// The first and the last offset that it shows.
  std::pair<Index, Index> reach() const;

  // Each of these shows the same memory. They follow NumPy's rules.

  View expanded(const Extents& wanted) const;
  View without_repeats() const;
  View permuted(const Extents& order) const;
  /// With its last two axes swapped.
  View transposed() const;
  View narrowed(Index axis, Index first, Index length) const;
  View reversed(Index axis) const;
  View unsqueezed(Index axis) const;
  View squeezed(Index axis) const;
  /// Nothing if that would need a copy.
  std::optional<View> reshaped(const Extents& wanted) const;

  /// Whether both show the same numbers in the same places.
  bool operator==(const View& other) const;

  Graph* graph = nullptr;  ///< Where operations on it are written down.
  int buffer = kLiteral;
  double literal = 0;
  Index offset = 0;
  Extents sizes, strides;
  Index repeat_stride = 0;  ///< See Node::repeats.
};

/// 0, 1, and so on.
Extents plain_order(Index axes);
/// The strides that leave no gaps, with the axes in that order.
Extents dense_strides(const Extents& sizes, const Extents& order);
/// For a result of these operands, which have equal sizes. The largest have the most say.
Extents common_order(std::span<const View> operands);
/// Whether views of equal sizes have equal strides, but for one axis, which counts from the last.
bool lie_alike(const View& one, const View& other, Index but_for);
/// Gives views of equal sizes as few axes as they all allow.
void merge_axes(std::span<View* const> views);

}  // namespace starling::compiler
