#include "models/ops/tracing/expr.h"

#include <numeric>
#include <ranges>

#include "models/ops/tracing/tracer.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using AtenArguments = std::map<std::string, Operand, std::less<>>;

[[noreturn]] void refuse_shapes(const char* what, const Sizes& a, const Sizes& b) {
  throw std::invalid_argument(
      text("{} cannot take the shapes {} and {}", what, shape_text(a), shape_text(b)));
}

std::int64_t axis_in(const Sizes& shape, std::int64_t axis) {
  if (axis < -std::ssize(shape) || axis >= std::ssize(shape))
    throw std::invalid_argument(text("the shape {} has no axis {}", shape_text(shape), axis));
  return axis < 0 ? axis + std::ssize(shape) : axis;
}

Sizes without_axis(Sizes shape, std::int64_t axis) {
  shape.erase(shape.begin() + axis_in(shape, axis));
  return shape;
}

Sizes broadcast(const Sizes& a, const Sizes& b) {
  Sizes shape = a.size() > b.size() ? a : b;
  auto size = shape.rbegin();
  for (const std::int64_t other : std::views::reverse(a.size() > b.size() ? b : a)) {
    // Only the pass will show whether a fixed size is that of the batch.
    const bool may_fit = *size == other || *size == 1 || other == 1 || (*size < 0) != (other < 0);
    if (!may_fit) refuse_shapes("arithmetic", a, b);
    if (*size == 1 || other < 0) *size = other;
    ++size;
  }
  return shape;
}

/// Calls an op on `a`, which is its argument `self`.
Expr of_self(const std::string& op, const Expr& a, const Sizes& shape, AtenArguments others = {}) {
  others["self"] = operand(a);
  return call_aten(op, a, std::move(others), {shape}).front();
}

/// The same for an op that only moves numbers about.
Expr moved(const std::string& op, const Expr& a, const Sizes& shape, AtenArguments others) {
  Expr result = of_self(op, a, shape, std::move(others));
  result.is_whole = a.is_whole;
  return result;
}

Expr as_real(const Expr& a) {
  constexpr int kRealType = 7;
  return of_self("aten::_to_copy", a, a.shape,
                 {{"dtype", {Operand::Kind::kScalarType, kRealType}}});
}

Expr arithmetic(const char* op, ExprOrNumber a, ExprOrNumber b) {
  // Whole numbers become real ones of the run's type, where PyTorch would make them float32.
  const auto side = [](ExprOrNumber given) {
    if (given.expr == nullptr) return Operand::real(given.number);
    return operand(given.expr->is_whole ? as_real(*given.expr) : *given.expr);
  };
  const Sizes shape = broadcast(a.expr != nullptr ? a.expr->shape : Sizes(),
                                b.expr != nullptr ? b.expr->shape : Sizes());
  return call_aten(op, a.expr != nullptr ? *a.expr : *b.expr,
                   {{"self", side(a)}, {"other", side(b)}}, {shape})
      .front();
}

void require_matrix(const Expr& a) {
  if (a.shape.size() != 2)
    throw std::invalid_argument(text("a tensor of the shape {} is no matrix", shape_text(a.shape)));
}

}  // namespace

std::vector<Expr> call_aten(const std::string& op, const Expr& like, AtenArguments arguments,
                            const std::vector<Sizes>& shapes) {
  const std::size_t dot = op.find('.');
  return like.tracer->add_node({.op = op.substr(0, dot),
                                .overload = dot == std::string::npos ? "" : op.substr(dot + 1),
                                .arguments = std::move(arguments)},
                               shapes);
}

std::int64_t Expr::size(std::int64_t axis) const { return shape[axis_in(shape, axis)]; }

Expr Expr::operator[](const Expr& rows) const {
  if (!rows.is_whole || rows.shape.size() != 1)
    throw std::invalid_argument(
        "rows are chosen by a list of whole numbers, such as a batch's labels");
  Sizes sizes = shape;
  sizes[axis_in(shape, 0)] = rows.size(0);
  return moved("aten::index_select", *this, sizes,
               {{"dim", Operand::whole(0)}, {"index", operand(rows)}});
}

Expr BatchExpr::loss(const Expr& output, const Expr& targets) {
  return call_aten("starling::loss", output,
                   {{"output", operand(output)}, {"target", operand(targets)}}, {{}})
      .front();
}

Expr ModelExpr::between(const std::string& start, const std::string& end, const Expr& x) const {
  const bool gives_loss = end.empty() && tracer->space().data->task == TaskKind::kCustom;
  Sizes shape = gives_loss ? Sizes() : shape_at(tracer->layout(number), end);
  if (!shape.empty()) shape.front() = x.size(0);
  const auto place = [](const std::string& name) {
    return Operand{.kind = Operand::Kind::kText, .text = name};
  };
  return call_aten("starling::forward", x,
                   {{"x", operand(x)},
                    {"model", Operand::whole(number)},
                    {"start", place(start)},
                    {"end", place(end)},
                    {"rows", Operand::whole(x.size(0))}},
                   {shape})
      .front();
}

Expr ModelExpr::parameter(const std::string& name) const {
  const Layout& layout = tracer->layout(number);
  const Block& block = layout.blocks[ParameterSet::named(layout, {name}).blocks.front()];
  return tracer
      ->add_node({.op = "starling::parameter",
                  .arguments = {{"model", Operand::whole(number)},
                                {"name", {.kind = Operand::Kind::kText, .text = block.name}}}},
                 {block.shape})
      .front();
}

Expr operator+(ExprOrNumber a, ExprOrNumber b) { return arithmetic("aten::add.Tensor", a, b); }
Expr operator-(ExprOrNumber a, ExprOrNumber b) { return arithmetic("aten::sub.Tensor", a, b); }
Expr operator*(ExprOrNumber a, ExprOrNumber b) { return arithmetic("aten::mul.Tensor", a, b); }
Expr operator/(ExprOrNumber a, ExprOrNumber b) { return arithmetic("aten::div.Tensor", a, b); }

Expr is_above(const Expr& a, double bound) {
  return as_real(of_self("aten::gt.Scalar", a, a.shape, {{"other", Operand::real(bound)}}));
}

Expr abs(const Expr& a) { return of_self("aten::abs", a, a.shape); }
Expr exp(const Expr& a) { return of_self("aten::exp", a, a.shape); }
Expr log(const Expr& a) { return of_self("aten::log", a, a.shape); }
Expr sqrt(const Expr& a) { return of_self("aten::sqrt", a, a.shape); }
Expr square(const Expr& a) { return of_self("aten::square", a, a.shape); }
Expr detach(const Expr& a) { return moved("aten::detach", a, a.shape, {}); }

Expr clamp_min(const Expr& a, double least) {
  return of_self("aten::clamp_min", a, a.shape, {{"min", Operand::real(least)}});
}

Expr softmax(const Expr& a, std::int64_t axis) {
  return of_self("aten::softmax.int", a, a.shape,
                 {{"dim", Operand::whole(axis_in(a.shape, axis))}});
}

Expr log_softmax(const Expr& a, std::int64_t axis) {
  return of_self("aten::log_softmax.int", a, a.shape,
                 {{"dim", Operand::whole(axis_in(a.shape, axis))}});
}

Expr sum(const Expr& a) { return moved("aten::sum", a, {}, {}); }
Expr mean(const Expr& a) { return of_self("aten::mean", a, {}); }

Expr sum(const Expr& a, std::int64_t axis) {
  return moved("aten::sum.dim_IntList", a, without_axis(a.shape, axis),
               {{"dim", Operand::wholes({axis})}});
}

Expr cosine_similarity(const Expr& a, const Expr& b, std::int64_t axis) {
  return call_aten("aten::cosine_similarity", a,
                   {{"x1", operand(a)}, {"x2", operand(b)}, {"dim", Operand::whole(axis)}},
                   {without_axis(broadcast(a.shape, b.shape), axis)})
      .front();
}

Expr unsqueeze(const Expr& a, std::int64_t axis) {
  Sizes shape = a.shape;
  shape.push_back(1);
  std::rotate(shape.begin() + axis_in(shape, axis), shape.end() - 1, shape.end());
  return moved("aten::unsqueeze", a, shape, {{"dim", Operand::whole(axis)}});
}

Expr reshape(const Expr& a, const Sizes& shape) {
  if (count_of(a.shape) != count_of(shape)) refuse_shapes("reshape", a.shape, shape);
  return moved("aten::reshape", a, shape, {{"shape", Operand::wholes(shape)}});
}

Expr flatten(const Expr& a) {
  return a.shape.size() == 2 ? a : reshape(a, {a.size(0), count_of(a.shape) / a.size(0)});
}

Expr narrow(const Expr& a, std::int64_t axis, std::int64_t first, std::int64_t count) {
  Sizes shape = a.shape;
  shape[axis_in(shape, axis)] = count;
  if (first < 0 || first + count > a.size(axis)) refuse_shapes("narrow", a.shape, shape);
  return moved("aten::narrow", a, shape,
               {{"dim", Operand::whole(axis)},
                {"start", Operand::whole(first)},
                {"length", Operand::whole(count)}});
}

Expr cat(const std::vector<Expr>& parts, std::int64_t axis) {
  const Expr& first = parts.at(0);
  Sizes shape = first.shape;
  std::int64_t& length = shape[axis_in(shape, axis)] = 0;
  Operand all{Operand::Kind::kList};
  for (const Expr& part : parts) {
    if (without_axis(part.shape, axis) != without_axis(first.shape, axis) ||
        (part.size(axis) < 0) != (first.size(axis) < 0))
      refuse_shapes("cat", first.shape, part.shape);
    length += part.size(axis);
    all.items.push_back(operand(part));
  }
  Expr joined =
      call_aten("aten::cat", first, {{"tensors", all}, {"dim", Operand::whole(axis)}}, {shape})
          .front();
  joined.is_whole = std::ranges::all_of(parts, &Expr::is_whole);
  return joined;
}

Expr matches(const Expr& a, const Expr& b) {
  const Expr column = unsqueeze(a, -1);
  return as_real(of_self("aten::eq.Tensor", column, broadcast(column.shape, b.shape),
                         {{"other", operand(b)}}));
}

Expr whole(const Expr& a) {
  constexpr int kWholeType = 5;
  Expr result = of_self("aten::_to_copy", of_self("aten::round", a, a.shape), a.shape,
                        {{"dtype", {Operand::Kind::kScalarType, kWholeType}}});
  result.is_whole = true;
  return result;
}

Expr transpose(const Expr& a) {
  require_matrix(a);
  return moved("aten::t", a, {a.size(1), a.size(0)}, {});
}

Expr matmul(const Expr& a, const Expr& b) {
  if (a.shape.size() != 2 || b.shape.size() != 2 || a.size(1) != b.size(0))
    refuse_shapes("matmul", a.shape, b.shape);
  a.tracer->count_product(a, b);
  return of_self("aten::mm", a, {a.size(0), b.size(1)}, {{"mat2", operand(b)}});
}

std::vector<Expr> qr(const Expr& a) {
  require_matrix(a);
  const std::int64_t rank = std::min(a.size(0), a.size(1));
  return call_aten("aten::linalg_qr", a, {{"A", operand(a)}},
                   {{a.size(0), rank}, {rank, a.size(1)}});
}

std::vector<Expr> svd(const Expr& a) {
  require_matrix(a);
  const std::int64_t rank = std::min(a.size(0), a.size(1));
  return call_aten("aten::linalg_svd", a,
                   {{"A", operand(a)}, {"full_matrices", Operand::flag(false)}},
                   {{a.size(0), rank}, {rank}, {rank, a.size(1)}});
}

}  // namespace starling
