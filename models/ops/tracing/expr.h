// Public API.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "models/spec/function.h"
#include "models/spec/hidden_values.h"

namespace starling {

namespace detail {
class Tracer;
}  // namespace detail

/// A tensor within a function that is being traced; see models/ops/tracing/tracing.h. It has a
/// shape but no numbers, and arithmetic on it broadcasts as in PyTorch. An axis that runs over the
/// examples of a batch has the size kEachExample. Shapes that do not fit are a
/// std::invalid_argument.
struct Expr {
  /// An axis below 0 counts from the end, here and in the functions below.
  std::int64_t size(std::int64_t axis) const;
  /// The rows at these whole numbers.
  Expr operator[](const Expr& rows) const;

  detail::Tracer* tracer = nullptr;
  int value = 0;
  Sizes shape;
  bool is_whole = false;
  bool has_gradient = false;
};

/// As a parameter, a Tensor whose gradient is wanted too.
struct Variable : Expr {};
/// As a result, one flat tensor that becomes Weights like the function's first.
struct WeightsExpr : Expr {};

/// The minibatch that a function runs on.
struct BatchExpr {
  /// What the config's `train` makes of the task's loss, as a mean over the examples.
  Expr loss(const Expr& output) const { return loss(output, y); }
  static Expr loss(const Expr& output, const Expr& targets);

  Expr x, y;
  Expr places;  ///< Where each example stands among all that the batch was drawn from.
};

/// A model within a function. models/spec/hidden_values.h describes places.
struct ModelExpr {
  Expr operator()(const Expr& x) const { return between("", "", x); }
  Expr features(const Expr& x) const { return until(kFeatures, x); }
  Expr until(const std::string& place, const Expr& x) const { return between("", place, x); }
  /// The output, from the hidden value at that place.
  Expr from(const std::string& place, const Expr& hidden) const {
    return between(place, "", hidden);
  }
  Expr between(const std::string& start, const std::string& end, const Expr& x) const;
  Expr parameter(const std::string& name) const;

  detail::Tracer* tracer = nullptr;
  int number = 0;
};

/// Either side of an arithmetic operator.
struct ExprOrNumber {
  ExprOrNumber(const Expr& tensor) : expr(&tensor) {}  // NOLINT(google-explicit-constructor)
  ExprOrNumber(double literal) : number(literal) {}    // NOLINT(google-explicit-constructor)

  const Expr* expr = nullptr;
  double number = 0;
};

Expr operator+(ExprOrNumber a, ExprOrNumber b);
Expr operator-(ExprOrNumber a, ExprOrNumber b);
Expr operator*(ExprOrNumber a, ExprOrNumber b);
Expr operator/(ExprOrNumber a, ExprOrNumber b);
inline Expr operator-(const Expr& a) { return -1 * a; }
/// 1 where it holds, and 0 elsewhere.
Expr is_above(const Expr& a, double bound);

Expr abs(const Expr& a);
Expr exp(const Expr& a);
Expr log(const Expr& a);
Expr sqrt(const Expr& a);
Expr square(const Expr& a);
Expr clamp_min(const Expr& a, double least);
Expr detach(const Expr& a);
Expr softmax(const Expr& a, std::int64_t axis);
Expr log_softmax(const Expr& a, std::int64_t axis);

Expr sum(const Expr& a);
Expr mean(const Expr& a);
/// The axis is dropped.
Expr sum(const Expr& a, std::int64_t axis);
Expr cosine_similarity(const Expr& a, const Expr& b, std::int64_t axis);

Expr unsqueeze(const Expr& a, std::int64_t axis);
/// One size may be kEachExample.
Expr reshape(const Expr& a, const Sizes& shape);
/// As a matrix, with the same first axis.
Expr flatten(const Expr& a);
Expr narrow(const Expr& a, std::int64_t axis, std::int64_t first, std::int64_t count);
Expr cat(const std::vector<Expr>& parts, std::int64_t axis);
/// Of two lists, the matrix that has 1 where an item of the first equals one of the second.
Expr matches(const Expr& a, const Expr& b);
/// Rounded to whole numbers, such as labels.
Expr whole(const Expr& a);

// These take matrices.
Expr transpose(const Expr& a);
Expr matmul(const Expr& a, const Expr& b);
/// Q and R, in reduced form.
std::vector<Expr> qr(const Expr& a);
/// U, the singular values and Vᵀ, in reduced form.
std::vector<Expr> svd(const Expr& a);

/// Any other ATen op, such as "aten::erf" or "aten::pow.Tensor_Scalar", with its arguments by name.
/// `like` is one of them, and there is one of `shapes` for each result.
std::vector<Expr> call_aten(const std::string& op, const Expr& like,
                            std::map<std::string, Operand, std::less<>> arguments,
                            const std::vector<Sizes>& shapes);
/// An Expr as an argument of that.
inline Operand operand(const Expr& a) { return Operand::value(a.value); }

}  // namespace starling
