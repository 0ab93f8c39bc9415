#include <numbers>

#include "models/backend/torch/tracing/lowerings.h"

// A backward op has the errors of the output first, and then what ATen saved for it.

namespace starling::compiler {
namespace {

View sigmoid(const View& x) { return map(MapOp::kSigmoid, {x}); }
View hyperbolic_tangent(const View& x) { return map(MapOp::kTanh, {x}); }

/// log(1 + eˣ), which does not overflow.
View softplus(const View& x) {
  return maximum(x, 0) + map(MapOp::kLog1p, {exponential(-map(MapOp::kAbsolute, {x}))});
}

View hard_sigmoid(const View& x) { return minimum(maximum(x + 3, 0), 6) / 6; }

constexpr double kCubicShare = 0.044715;
constexpr double kGeluSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

/// What GELU multiplies by. The form with tanh is a sigmoid of twice its argument.
View gelu_gate(const View& x, bool is_exact) {
  return is_exact ? map(MapOp::kNormalCdf, {x})
                  : sigmoid(x * ((x * x * (kGeluSlope * kCubicShare)) + kGeluSlope));
}

View gelu_backward(const Call& call) {
  constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const View x = call[1];
  const bool is_exact = call.arguments[2].toStringRef() == "none";
  const View gate = gelu_gate(x, is_exact);
  const View slope =
      is_exact ? exponential(x * x * -0.5) * kPeak
               : gate * (1 - gate) * ((x * x * (3 * kGeluSlope * kCubicShare)) + kGeluSlope);
  return call[0] * ((x * slope) + gate);
}

View threshold_backward(const Call& call) {
  const std::optional<View> pooled =
      call.number(2) == 0 ? rectified_before_unpooling(call.recorder, call[0], call[1])
                          : std::nullopt;
  return pooled ? *pooled : keep_if_less(call[2], call[1], call[0]);
}

/// Its numbers are alpha, the scale, and the scale of the input.
View elu(const View& x, double alpha, double scale, double input_scale) {
  return select(less(0, x), x * scale,
                map(MapOp::kExpm1, {minimum(x, 0) * input_scale}) * (alpha * scale));
}

View elu_backward(const Call& call) {
  const double lowest = call.number(1) * call.number(2);
  const View saved = call[5];
  const View below =
      call.flag(4) ? saved + lowest : exponential(minimum(saved, 0) * call.number(3)) * lowest;
  return call[0] * select(less(0, saved), call.number(2), below * call.number(3));
}

std::pair<View, View> halves_of(const View& whole, Index axis) {
  const Index half = whole.sizes[axis] / 2;
  return {whole.narrowed(axis, 0, half), whole.narrowed(axis, half, half)};
}

View glu_backward(const Call& call) {
  const View whole = call[1];
  const Index axis = call.axis(2, whole.axes());
  const auto [values, gates] = halves_of(whole, axis);
  const View open = sigmoid(gates);
  const View of_values = call[0] * open;
  return assemble(
      {whole.sizes, axis, {{0, of_values}, {values.sizes[axis], of_values * values * (1 - open)}}});
}

/// As a loss's `reduction` says: none, the mean, or the sum.
View reduced(const View& losses, Index reduction) {
  if (reduction == 0) return losses;
  return (reduction == 1 ? mean : sum)(losses, plain_order(losses.axes())).reshaped({}).value();
}

void add_losses(Lowerings& table) {
  table.formula({"mse_loss"}, [](const Call& c) {
    const View gap = c[0] - c[1];
    return reduced(gap * gap, c.whole(2));
  });
  table.formula({"mse_loss_backward"}, [](const Call& c) {
    return (c[1] - c[2]) * (c[0] * (2 / static_cast<double>(c.whole(3) == 1 ? c[1].count() : 1)));
  });
  table.add({"binary_cross_entropy_with_logits"}, [](const Call& c) {
    if (c.has(3)) return Results();
    return Results{
        reduced((((1 - c[1]) * c[0]) + softplus(-c[0])) * c.optional(2).value_or(1), c.whole(4))};
  });
}

}  // namespace

void add_activations(Lowerings& table) {
  table.formula({"relu"}, [](const Call& c) { return maximum(c[0], 0); });
  table.formula({"threshold_backward"}, threshold_backward);
  table.formula({"hardtanh_backward"}, [](const Call& c) {
    return keep_if_less(c[2], c[1], keep_if_less(c[1], c[3], c[0]));
  });
  table.formula({"leaky_relu", "_prelu_kernel"},
                [](const Call& c) { return select(less(0, c[0]), c[0], c[0] * c[1]); });
  table.formula({"leaky_relu_backward"},
                [](const Call& c) { return select(less(0, c[1]), c[0], c[0] * c[2]); });
  table.add({"_prelu_kernel_backward"}, [](const Call& c) {
    const View is_above = less(0, c[1]);
    return Results{select(is_above, c[0], c[0] * c[2]), select(is_above, 0, c[0] * c[1])};
  });
  table.formula({"sigmoid_backward"}, [](const Call& c) { return c[0] * c[1] * (1 - c[1]); });
  table.formula({"tanh_backward"}, [](const Call& c) { return c[0] * (1 - (c[1] * c[1])); });
  table.formula({"gelu"}, [](const Call& c) {
    return c[0] * gelu_gate(c[0], c.arguments[1].toStringRef() == "none");
  });
  table.formula({"gelu_backward"}, gelu_backward);
  table.formula({"silu"}, [](const Call& c) { return c[0] * sigmoid(c[0]); });
  table.formula({"silu_backward"}, [](const Call& c) {
    const View gate = sigmoid(c[1]);
    return c[0] * gate * ((c[1] * (1 - gate)) + 1);
  });
  table.formula({"elu"},
                [](const Call& c) { return elu(c[0], c.number(1), c.number(2), c.number(3)); });
  table.formula({"celu"}, [](const Call& c) { return elu(c[0], c.number(1), 1, 1 / c.number(1)); });
  table.formula({"elu_backward"}, elu_backward);
  table.formula({"softplus"}, [](const Call& c) {
    const View scaled = c[0] * c[1];
    return select(less(c[2], scaled), c[0], softplus(scaled) / c[1]);
  });
  table.formula({"softplus_backward"}, [](const Call& c) {
    const View scaled = c[1] * c[2];
    return c[0] * select(less(c[3], scaled), 1, sigmoid(scaled));
  });
  table.formula({"mish"}, [](const Call& c) { return c[0] * hyperbolic_tangent(softplus(c[0])); });
  table.formula({"mish_backward"}, [](const Call& c) {
    const View gate = hyperbolic_tangent(softplus(c[1]));
    return c[0] * ((c[1] * sigmoid(c[1]) * (1 - (gate * gate))) + gate);
  });
  table.formula({"hardsigmoid"}, [](const Call& c) { return hard_sigmoid(c[0]); });
  table.formula({"hardsigmoid_backward"}, [](const Call& c) {
    // ATen rounds this slope to a float, also for doubles.
    return keep_if_less(map(MapOp::kAbsolute, {c[1]}), 3, c[0] * double{1.0F / 6});
  });
  table.formula({"hardswish"}, [](const Call& c) { return c[0] * hard_sigmoid(c[0]); });
  table.formula({"hardswish_backward"}, [](const Call& c) {
    return keep_if_less(-3, c[1], c[0] * select(less(c[1], 3), (c[1] * (1.0 / 3)) + 0.5, 1));
  });
  table.formula({"glu"}, [](const Call& c) {
    const auto [values, gates] = halves_of(c[0], c.axis(1, c[0].axes()));
    return values * sigmoid(gates);
  });
  table.formula({"glu_backward"}, glu_backward);
  add_losses(table);
}

}  // namespace starling::compiler
