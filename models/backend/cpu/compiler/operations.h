#pragma once

#include "models/backend/cpu/compiler/graph.h"

// Arithmetic on views, which writes nodes into their graph. Operands broadcast as in NumPy. A
// result is laid out as its operands are, and repeats along the axes where they all do.

namespace starling::compiler {

View map(MapOp op, std::vector<View> operands);

inline View operator+(const View& a, const View& b) { return map(MapOp::kAdd, {a, b}); }
inline View operator-(const View& a, const View& b) { return map(MapOp::kSubtract, {a, b}); }
inline View operator*(const View& a, const View& b) { return map(MapOp::kMultiply, {a, b}); }
inline View operator/(const View& a, const View& b) { return map(MapOp::kDivide, {a, b}); }
inline View operator-(const View& a) { return a * -1; }
inline View maximum(const View& a, const View& b) { return map(MapOp::kMaximum, {a, b}); }
inline View minimum(const View& a, const View& b) { return map(MapOp::kMinimum, {a, b}); }
inline View square_root(const View& a) { return map(MapOp::kSquareRoot, {a}); }
inline View exponential(const View& a) { return map(MapOp::kExp, {a}); }
inline View less(const View& a, const View& b) { return map(MapOp::kLess, {a, b}); }
inline View equal(const View& a, const View& b) { return map(MapOp::kEqual, {a, b}); }
inline View select(const View& flag, const View& a, const View& b) {
  return map(MapOp::kSelect, {flag, a, b});
}
inline View keep_if_less(const View& a, const View& b, const View& kept) {
  return map(MapOp::kKeepIfLess, {a, b, kept});
}

// These keep the axes that they reduce, with a size of 1.

View sum(const View& terms, const Extents& axes);
View mean(const View& terms, const Extents& axes);
View largest(const View& numbers, const Extents& axes);

/// Of [..., m, k] and [..., k, n], with equal first axes.
View product(const View& a, const View& b);

/// Parts that lie along one axis of a larger array, each from some place on.
struct Assembly {
  Extents sizes;
  Index axis = 0;
  std::map<Index, View> parts;
};
/// What no part covers gets the number `rest`.
View assemble(const Assembly& assembly, double rest = 0);

/// Rows of a matrix, as [indices, columns].
View gather_rows(const View& table, const View& indices);
/// Adds each of `rows` [indices, columns] to the row of that index in a table of zeros.
View scatter_rows(const View& rows, const View& indices, const Node::OfRows& table);
/// A run fails unless each index is that of a row, or is skipped.
void check_indices(const View& indices, const Node::OfRows& table);

/// Gives the gradient of a stretch of the model's vector to the run's sink.
void sink(const View& gradient, Index offset, bool is_statistic = false);

}  // namespace starling::compiler
