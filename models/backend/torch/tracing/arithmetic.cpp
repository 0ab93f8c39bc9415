#include <cmath>

#include "models/backend/torch/tracing/lowerings.h"

namespace starling::compiler {
namespace {

template <MapOp Op>
View unary(const Call& call) {
  return map(Op, {call[0]});
}

View addition(const Call& call) {
  const View first = call[0];
  const View second = call[1] * call.number(2);
  const std::optional<View> merged = merged_assemblies(call.recorder, first, second);
  return merged ? *merged : first + second;
}

View clamped(const Call& call) {
  const View above = call.has(1) ? maximum(call[0], call[1]) : call[0];
  return call.has(2) ? minimum(above, call[2]) : above;
}

Results raised(const Call& call) {
  constexpr double kLargest = 4;
  const double exponent = call.number(1);
  const double size = std::abs(exponent);
  if (size > kLargest || 2 * size != std::floor(2 * size)) return {};
  const View base = call[0];
  View made = size == std::floor(size) ? base.graph->literal(1, base.sizes) : square_root(base);
  for (int factors = 1; factors <= size; ++factors) made = made * base;
  return {exponent < 0 ? 1 / made : made};
}

/// Whole numbers beyond 2²⁴ lose their last digits, which matters only if both sides have such.
bool compares_exactly(const Call& call) {
  int rounded = 0;
  for (const std::size_t side : {0, 1}) {
    if (!call.arguments[side].isTensor()) {
      constexpr double kLargestExact = 1 << 24;
      if (call.arguments[side].isComplexDouble() ||
          (call.arguments[side].isInt() && std::abs(call.number(side)) >= kLargestExact))
        return false;
    } else if (!call.recorder.is_held_as_numbers(call.tensor(side))) {
      if (!at::isIntegralType(call.tensor(side).scalar_type(), true)) return false;
      ++rounded;
    }
  }
  return rounded < 2;
}

void add_comparisons(Lowerings& table) {
  const auto add = [&](std::initializer_list<const char*> names,
                       View (*compare)(const View&, const View&)) {
    table.add(
        names,
        [compare](const Call& call) {
          return compares_exactly(call) ? Results{{compare(call[0], call[1]), at::kBool}}
                                        : Results();
        },
        Lowering::Takes::kAny);
  };
  add({"lt.Tensor", "lt.Scalar"}, less);
  add({"gt.Tensor", "gt.Scalar"}, [](const View& a, const View& b) { return less(b, a); });
  add({"le.Tensor", "le.Scalar"},
      [](const View& a, const View& b) { return map(MapOp::kLessOrEqual, {a, b}); });
  add({"ge.Tensor", "ge.Scalar"},
      [](const View& a, const View& b) { return map(MapOp::kLessOrEqual, {b, a}); });
  add({"eq.Tensor", "eq.Scalar"}, equal);
  add({"ne.Tensor", "ne.Scalar"}, [](const View& a, const View& b) { return 1 - equal(a, b); });
  table.add({"isnan"},
            [](const Call& call) { return Results{{1 - equal(call[0], call[0]), at::kBool}}; });
}

void add_logic(Lowerings& table) {
  const auto add = [&](std::initializer_list<const char*> names, View (*write)(const Call&)) {
    table.add(
        names,
        [write](const Call& call) {
          const bool are_flags =
              std::ranges::all_of(call.arguments, [](const c10::IValue& argument) {
                return argument.isTensor() && argument.toTensor().scalar_type() == at::kBool;
              });
          return are_flags ? Results{{write(call), at::kBool}} : Results();
        },
        Lowering::Takes::kAny);
  };
  add({"logical_not", "bitwise_not"}, [](const Call& call) { return 1 - call[0]; });
  add({"logical_and", "bitwise_and.Tensor"}, [](const Call& call) { return call[0] * call[1]; });
  add({"logical_or", "bitwise_or.Tensor"},
      [](const Call& call) { return maximum(call[0], call[1]); });
}

}  // namespace

void add_arithmetic(Lowerings& table) {
  using enum MapOp;
  table.formula({"add.Tensor", "add.Scalar"}, addition);
  table.formula({"sub.Tensor", "sub.Scalar"},
                [](const Call& c) { return c[0] - (c[1] * c.number(2)); });
  table.formula({"rsub.Tensor", "rsub.Scalar"},
                [](const Call& c) { return c[1] - (c[0] * c.number(2)); });
  table.formula({"mul.Tensor", "mul.Scalar"}, [](const Call& c) { return c[0] * c[1]; });
  table.formula({"div.Tensor", "div.Scalar"}, [](const Call& c) { return c[0] / c[1]; });
  table.formula({"addcmul"}, [](const Call& c) { return c[0] + (c[1] * c[2] * c.number(3)); });
  table.formula({"addcdiv"}, [](const Call& c) { return c[0] + (c[1] / c[2] * c.number(3)); });
  table.formula({"lerp.Tensor", "lerp.Scalar"},
                [](const Call& c) { return c[0] + (c[2] * (c[1] - c[0])); });
  table.formula({"neg"}, [](const Call& c) { return -c[0]; });
  table.formula({"reciprocal"}, [](const Call& c) { return 1 / c[0]; });
  table.formula({"rsqrt"}, [](const Call& c) { return 1 / square_root(c[0]); });
  table.formula({"sign", "sgn"}, [](const Call& c) { return less(0, c[0]) - less(c[0], 0); });
  table.formula({"abs"}, unary<kAbsolute>);
  table.formula({"sqrt"}, unary<kSquareRoot>);
  table.formula({"exp"}, unary<kExp>);
  table.formula({"expm1"}, unary<kExpm1>);
  table.formula({"log"}, unary<kLog>);
  table.formula({"log1p"}, unary<kLog1p>);
  table.formula({"tanh"}, unary<kTanh>);
  table.formula({"sigmoid"}, unary<kSigmoid>);
  table.formula({"floor"}, unary<kFloor>);
  table.formula({"round"}, unary<kRound>);
  table.formula({"trunc"}, unary<kTruncate>);
  table.formula({"maximum", "clamp_min", "clamp_min.Tensor"},
                [](const Call& c) { return maximum(c[0], c[1]); });
  table.formula({"minimum", "clamp_max", "clamp_max.Tensor"},
                [](const Call& c) { return minimum(c[0], c[1]); });
  table.formula({"clamp", "clamp.Tensor", "hardtanh"}, clamped);
  table.formula({"where.self"}, [](const Call& c) { return select(c[0], c[1], c[2]); });
  table.add({"masked_fill.Scalar", "masked_fill.Tensor"}, [](const Call& c) {
    return c.tensor(0).is_floating_point() ? Results{select(c[1], c[2], c[0])} : Results();
  });
  table.add({"pow.Tensor_Scalar"}, raised);
  add_comparisons(table);
  add_logic(table);
}

}  // namespace starling::compiler
