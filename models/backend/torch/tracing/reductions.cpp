#include <cmath>

#include "models/backend/torch/tracing/lowerings.h"

namespace starling::compiler {
namespace {

View without_axes(View reduced, Extents axes, bool keeps_them) {
  std::ranges::sort(axes, std::greater());
  for (const Index axis : keeps_them ? Extents() : axes) reduced = reduced.squeezed(axis);
  return reduced;
}

using Reduction = View (*)(const View&, const Extents&);

/// For an op whose arguments are the numbers, their axes, whether to keep those, and a type.
Results along_axes(const Call& call, Reduction reduce, std::size_t axes_place) {
  if (call.has(axes_place + 2)) return {};
  const View numbers = call[0];
  const Extents axes = call.axes(axes_place, numbers.axes());
  return {without_axes(reduce(numbers, axes), axes, call.flag(axes_place + 1))};
}

Results of_all(const Call& call, Reduction reduce) {
  if (call.has(1)) return {};
  return {reduce(call[0], plain_order(call.tensor(0).dim())).reshaped({}).value()};
}

View smallest(const View& numbers, const Extents& axes) { return -largest(-numbers, axes); }

/// The variance, and the mean.
Results moments(const Call& call) {
  const View numbers = call[0];
  const Extents axes = call.axes(1, numbers.axes());
  const View centre = mean(numbers, axes);
  const View gaps = numbers - centre;
  const Index count = numbers.count() / centre.count();
  const double freedom =
      std::max(static_cast<double>(count) - (call.has(2) ? call.number(2) : 1), 0.0);
  return {without_axes(sum(gaps * gaps, axes) / freedom, axes, call.flag(3)),
          without_axes(centre, axes, call.flag(3))};
}

/// The number, and the first place that has it. As in PyTorch, NaN wins.
Results extreme(const Call& call, Reduction reduce) {
  const View numbers = call[0];
  if (!call.has(1) || numbers.axes() == 0) return {};
  const Index axis = call.axis(1, numbers.axes());
  const View top = reduce(numbers, {axis});
  const View earliness = -call.counting(numbers.sizes[axis], axis, numbers.axes());
  const View is_top = equal(numbers, top) + (1 - equal(numbers, numbers));
  const View place = 0 - largest(select(is_top, earliness, -HUGE_VAL), {axis});
  return {without_axes(top, {axis}, call.flag(2)),
          {without_axes(place, {axis}, call.flag(2)), at::kLong}};
}

Results softmax(const Call& call, bool takes_logarithm) {
  const View logits = call[0];
  if (logits.axes() == 0) return {};
  const Index axis = call.axis(1, logits.axes());
  const View top = largest(logits, {axis});
  const View powers = exponential(logits - top);
  const View total = sum(powers, {axis});
  const View shares = powers * (1 / total);
  if (!takes_logarithm) return {shares};
  const View logarithms = (logits - top) - map(MapOp::kLog, {total});
  call.recorder.exponentials.set(logarithms, shares);
  return {logarithms};
}

View log_softmax_backward(const Call& call) {
  const View errors = call[0];
  const Extents axes = call.axes(2, errors.axes());
  const View* shares = call.recorder.exponentials.find(call[1]);
  const View* total = axes == Extents{errors.axes() - 1}
                          ? call.recorder.sums_along_last_axis.find(errors)
                          : nullptr;
  return errors - ((shares != nullptr ? *shares : exponential(call[1])) *
                   (total != nullptr ? *total : sum(errors, axes)));
}

/// The labels of a negative log-likelihood, whose arguments from `first` on are those of its
/// forward op. Each of these has a row for each example.
struct Labelling {
  Labelling(const Call& call, std::size_t first) {
    const Index classes = call.tensor(first).size(1);
    const View labels = call[first + 1].unsqueezed(1);
    const Index ignored = call.whole(first + 4);
    if (first == 0) check_indices(labels, {classes, ignored});
    counts = 1 - equal(labels, static_cast<double>(ignored));
    is_true = equal(select(counts, labels, -1), call.counting(classes, 1, 2));
    weights = call.has(first + 2) ? sum(is_true * call[first + 2], {1}) : counts;
  }

  View counts, is_true, weights;
};

Results nll_loss(const Call& call) {
  if (call.tensor(0).dim() != 2) return {};
  const Labelling labels(call, 0);
  const View losses = (0 - sum(select(labels.is_true, call[0], 0), {1})) * labels.weights;
  if (call.whole(3) == at::Reduction::None)
    return {losses.squeezed(1), call.recorder.graph.literal(0)};
  const View weight = sum(labels.weights, {0}).reshaped({}).value();
  const View total = sum(losses, {0}).reshaped({}).value();
  return {call.whole(3) == at::Reduction::Mean ? total / weight : total, weight};
}

Results nll_loss_backward(const Call& call) {
  if (call.tensor(1).dim() != 2) return {};
  const Labelling labels(call, 1);
  View errors = call.whole(4) == at::Reduction::None ? call[0].unsqueezed(1) : call[0];
  if (call.whole(4) == at::Reduction::Mean) errors = errors / call[6];
  const View each = select(labels.counts, -errors * labels.weights, 0);
  const View spread = select(labels.is_true, each, 0);
  call.recorder.sums_along_last_axis.set(spread, each);
  return {spread};
}

}  // namespace

void add_reductions(Lowerings& table) {
  for (const auto& [whole, by_axes, reduce] :
       std::initializer_list<std::tuple<const char*, const char*, Reduction>>{
           {"sum", "sum.dim_IntList", sum},
           {"mean", "mean.dim", mean},
           {"max", "amax", largest},
           {"min", "amin", smallest}}) {
    table.add({whole}, [reduce](const Call& c) { return of_all(c, reduce); });
    table.add({by_axes}, [reduce](const Call& c) { return along_axes(c, reduce, 1); });
  }
  table.add({"linalg_vector_norm"}, [](const Call& c) {
    const Reduction length = [](const View& x, const Extents& axes) {
      return square_root(sum(x * x, axes));
    };
    return c.number(1) == 2 ? along_axes(c, length, 2) : Results();
  });
  table.add({"var_mean.correction"}, moments);
  table.formula({"var.correction"}, [](const Call& c) { return *moments(c).front().value; });
  table.formula({"std.correction"},
                [](const Call& c) { return square_root(*moments(c).front().value); });
  table.add({"max.dim"}, [](const Call& c) { return extreme(c, largest); });
  table.add({"min.dim"}, [](const Call& c) { return extreme(c, smallest); });
  table.add({"argmax"}, [](const Call& c) {
    const Results both = extreme(c, largest);
    return both.empty() ? both : Results{both.back()};
  });
  table.add({"_softmax"}, [](const Call& c) { return softmax(c, false); });
  table.add({"_log_softmax"}, [](const Call& c) { return softmax(c, true); });
  table.formula({"_softmax_backward_data"}, [](const Call& c) {
    return c[1] * (c[0] - sum(c[0] * c[1], c.axes(2, c[0].axes())));
  });
  table.formula({"_log_softmax_backward_data"}, log_softmax_backward);
  table.add({"nll_loss_forward"}, nll_loss);
  table.add({"nll_loss_backward"}, nll_loss_backward);
}

}  // namespace starling::compiler
