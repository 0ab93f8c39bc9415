#include "models/backend/torch/tracing/lowerings.h"

namespace starling::compiler {
namespace {

Result if_wanted(const Call& call, std::size_t gradient, const View& value) {
  return call.wants(gradient) ? value : Result();
}

View inverse_deviation(const View& variance, double epsilon) {
  return 1 / square_root(variance + epsilon);
}

/// The axes that a layer norm works on, and those before them.
std::pair<Extents, Extents> axes_of_layer(const View& x, const Extents& shape) {
  const Extents all = plain_order(x.axes());
  return {{all.end() - std::ssize(shape), all.end()}, {all.begin(), all.end() - std::ssize(shape)}};
}

Results layer_norm(const Call& call) {
  const View x = call[0];
  const Extents axes = axes_of_layer(x, call.wholes(1)).first;
  const View centre = mean(x, axes);
  const View gaps = x - centre;
  const View scale = inverse_deviation(mean(gaps * gaps, axes), call.number(4));
  // Subtracting again costs less than storing the gaps.
  return {((x - centre) * scale * call.optional(2).value_or(1)) + call.optional(3).value_or(0),
          centre, scale};
}

Results layer_norm_backward(const Call& call) {
  const View errors = call[0];
  const Extents shape = call.wholes(2);
  const auto [axes, others] = axes_of_layer(errors, shape);
  const View normalized = (call[1] - call[3]) * call[4];
  const View weighted = errors * call.optional(5).value_or(1);
  const View of_gain = errors.graph->reshape(sum(errors * normalized, others), shape);
  const View of_bias = errors.graph->reshape(sum(errors, others), shape);
  const View along = mean(weighted * normalized, axes);
  const View level = mean(weighted, axes);
  return {if_wanted(call, 0, (weighted - ((normalized * along) + level)) * call[4]),
          if_wanted(call, 1, of_gain), if_wanted(call, 2, of_bias)};
}

/// A batch norm or a group norm of x [examples, channels, ...]. Its statistics are spread over the
/// channels, so that the passes through x run along those.
class ChannelNorm {
 public:
  /// Without groups, each channel has statistics over all the examples.
  ChannelNorm(View x, std::optional<Index> groups)
      : x_(std::move(x)), groups_(groups), sizes_(x_.axes(), 1) {
    for (Index axis = 0; axis < x_.axes(); ++axis) {
      if (axis == 1 || (axis == 0 && groups)) {
        sizes_[axis] = x_.sizes[axis];
      } else {
        axes_.push_back(axis);
      }
    }
  }

  /// Of the numbers that share their statistics.
  double count() const {
    return static_cast<double>(x_.count()) /
           static_cast<double>(groups_ ? x_.size(0) * *groups_ : x_.size(1));
  }

  /// The mean and the variance, as ATen shapes them.
  std::pair<View, View> moments() const {
    if (!groups_) {
      // One pass suffices, since the first example's means are near enough that little cancels.
      const View guess = mean(x_.narrowed(0, 0, 1), axes_);
      const View gaps = x_ - guess;
      const View of_gaps = sum(gaps, axes_);
      const View of_squares = sum(gaps * gaps, axes_);
      const View miss = pooled(of_gaps);
      return {x_.graph->reshape(guess, {x_.size(1)}) + miss,
              maximum(pooled(of_squares) - (miss * miss), 0)};
    }
    const View centre = pooled(sum(x_, axes_));
    const View gaps = x_ - spread(centre);
    return {centre, pooled(sum(gaps * gaps, axes_))};
  }

  View normalized(const View& centre, const View& inverse, const std::optional<View>& gain,
                  const std::optional<View>& bias) const {
    const View scale = spread(inverse) * by_channel(gain, 1);
    return (x_ * scale) + (by_channel(bias, 0) - (spread(centre) * scale));
  }

  /// The gradients of x, the gain and the bias. `learns` says whether the statistics were x's own.
  Results backward(const Call& call, const View& centre, const View& inverse,
                   const std::optional<View>& gain, bool learns) const {
    const View errors = call[0];
    const View weight = by_channel(gain, 1);
    const View middle = spread(centre);
    const View narrowing = spread(inverse);
    const auto [some_errors, some_x] = at_the_winners(errors, x_).value_or(std::pair(errors, x_));
    const View plain = sum(with_axes_of_x(some_errors), axes_);
    const View weighted =
        sum(with_axes_of_x(some_errors) * (with_axes_of_x(some_x) - middle), axes_) * narrowing;
    const auto of_parameter = [&](const View& sums) {
      return x_.graph->reshape(sum(sums, {0}), {x_.size(1)});
    };
    const View of_gain = of_parameter(weighted);
    const View of_bias = of_parameter(plain);
    const View scale = narrowing * weight;
    const View slope = spread(pooled(weighted * weight)) * -narrowing * narrowing;
    const View intercept = (spread(pooled(plain * weight)) * -narrowing) - (slope * middle);
    std::optional<View> of_x =
        learns ? unpooled_through_a_norm(errors, x_, {scale, slope, intercept}) : errors * scale;
    if (!of_x) of_x = (errors * scale) + ((x_ * slope) + intercept);
    if (learns && !groups_) call.recorder.sums_to_zero_by_channel.set(as_channels(*of_x), true);
    return {if_wanted(call, 0, *of_x), if_wanted(call, 1, of_gain), if_wanted(call, 2, of_bias)};
  }

 private:
  View by_channel(const std::optional<View>& numbers, double if_absent) const {
    Extents sizes(x_.axes(), 1);
    sizes[1] = x_.size(1);
    return numbers ? x_.graph->reshape(*numbers, sizes) : x_.graph->literal(if_absent);
  }

  View with_axes_of_x(const View& images) const {
    if (images.axes() == x_.axes()) return images;
    Extents sizes = x_.sizes;
    std::fill(sizes.begin() + 2, sizes.end(), 1);
    sizes.back() = images.size(2) * images.size(3);
    return x_.graph->reshape(images, sizes);
  }

  /// Means, from sums for each channel.
  View pooled(const View& sums) const {
    if (!groups_) return x_.graph->reshape(sums, {x_.size(1)}) * (1 / count());
    return sum(x_.graph->reshape(sums, grouped_sizes()), {2}).squeezed(2) * (1 / count());
  }
  View spread(const View& statistic) const {
    return x_.graph->reshape(
        groups_ ? statistic.unsqueezed(2).expanded(grouped_sizes()) : statistic, sizes_);
  }
  Extents grouped_sizes() const { return {x_.size(0), *groups_, x_.size(1) / *groups_}; }

  View x_;
  std::optional<Index> groups_;
  Extents sizes_;  ///< Of a number for each channel.
  Extents axes_;   ///< Those that such a number does not have.
};

Results batch_norm(const Call& call) {
  const ChannelNorm norm(call[0], std::nullopt);
  const auto [centre, variance] = call.flag(5) ? norm.moments() : std::pair(call[3], call[4]);
  if (call.flag(5) && call.has(3)) {
    const double rate = call.number(6);
    call.recorder.assign(call.tensor(3), (call[3] * (1 - rate)) + (centre * rate));
    call.recorder.assign(
        call.tensor(4),
        (call[4] * (1 - rate)) + (variance * (rate * norm.count() / (norm.count() - 1))));
  }
  const View inverse = inverse_deviation(variance, call.number(7));
  return {norm.normalized(centre, inverse, call.optional(1), call.optional(2)), centre, inverse};
}

Results group_norm(const Call& call) {
  const ChannelNorm norm(call[0], call.whole(6));
  const auto [centre, variance] = norm.moments();
  const View inverse = inverse_deviation(variance, call.number(7));
  return {norm.normalized(centre, inverse, call.optional(1), call.optional(2)), centre, inverse};
}

}  // namespace

void add_norms(Lowerings& table) {
  table.add({"native_layer_norm"}, layer_norm);
  table.add({"native_layer_norm_backward"}, layer_norm_backward);
  table.add({"native_batch_norm"}, batch_norm);
  table.add({"native_batch_norm_backward"}, [](const Call& c) {
    return ChannelNorm(c[1], std::nullopt).backward(c, c[5], c[6], c.optional(2), c.flag(7));
  });
  table.add({"native_group_norm"}, group_norm);
  table.add({"native_group_norm_backward"}, [](const Call& c) {
    return ChannelNorm(c[1], c.whole(8)).backward(c, c[2], c[3], c.optional(4), true);
  });
}

}  // namespace starling::compiler
