#include "models/backend/torch/training/task_losses.h"

#include <ATen/ATen.h>

#include "models/scoring/scores.h"

namespace starling {
namespace {

/// Over the last axis of the logits.
at::Tensor cross_entropies(const at::Tensor& logits, const at::Tensor& labels) {
  return at::cross_entropy_loss(logits.flatten(0, -2), labels.reshape(-1), {}, at::Reduction::None)
      .view(labels.sizes());
}

}  // namespace

TaskLosses::TaskLosses(const Dataset& data, const DeviceExamples::Chunk& chunk,
                       const std::vector<at::Tensor>& outputs, at::ScalarType type,
                       at::Tensor counted_places)
    : task_(data.task), labels_(chunk.labels.t()), counted_places_(std::move(counted_places)) {
  if (chunk.targets.defined()) targets_ = chunk.targets.transpose(0, 1);
  const std::int64_t models = labels_.size(0);
  const std::int64_t examples = labels_.size(1);
  for (const at::Tensor& given : outputs) {
    at::Tensor output = given.to(type);
    if (task_ == TaskKind::kCustom) {
      // A mean over the examples counts for each of them.
      output = output.reshape({models, -1, 1}).expand({-1, examples, -1});
    } else if (task_ == TaskKind::kNextToken) {
      if (!counted_places_.defined())
        output = output.reshape({models, examples, -1, output.size(-1)});
      const bool has_all = counted_places_.defined() || output.size(2) == targets_.size(2);
      places_ = has_all ? data.targets_each : output.size(2);
    } else {
      output = output.reshape({models, examples, -1});
    }
    // A lone logit is that of the second class against a first of 0.
    if (task_ == TaskKind::kClassification && output.size(2) == 1)
      output = at::constant_pad_nd(output, {1, 0});
    outputs_.push_back(std::move(output));
  }
}

at::Tensor TaskLosses::true_tokens() const {
  if (!counted_places_.defined()) return targets_.slice(2, -places()).to(at::kLong);
  return targets_.reshape({1, -1}).index_select(1, counted_places_).to(at::kLong);
}

at::Tensor TaskLosses::mean_over_places(const at::Tensor& numbers) const {
  const at::Tensor wide = numbers.to(outputs_.front().dtype());
  if (!counted_places_.defined())
    return wide.size(2) == places_ ? wide.mean(2) : wide.sum(2) / places_;
  const at::Tensor all = wide.new_zeros({1, targets_.numel()}).index_copy(1, counted_places_, wide);
  return all.view(targets_.sizes()).sum(2) / places_;
}

at::Tensor TaskLosses::losses() const {
  const at::Tensor& output = outputs_.front();
  switch (task_) {
    case TaskKind::kClassification:
      return cross_entropies(output, labels_);
    case TaskKind::kMultiLabel:
      return at::binary_cross_entropy_with_logits(output, targets_, {}, {}, at::Reduction::None)
          .mean(2);
    case TaskKind::kRegression:
      return (output - targets_).square().mean(2);
    case TaskKind::kNextToken:
      return mean_over_places(cross_entropies(output, true_tokens()));
    case TaskKind::kCustom:
      break;
  }
  return output.squeeze(2);
}

at::Tensor TaskLosses::records() const {
  const at::Tensor& output = outputs_.front();
  std::vector<at::Tensor> parts{losses().unsqueeze(2)};
  if (task_ == TaskKind::kClassification) {
    parts.push_back(output.argmax(2, /*keepdim=*/true).to(output.dtype()));
    if (output.size(2) == 2) parts.push_back(output.narrow(2, 1, 1) - output.narrow(2, 0, 1));
  } else if (task_ == TaskKind::kNextToken) {
    const auto share_of = [&](const at::Tensor& is_so) {
      return mean_over_places(is_so).unsqueeze(2);
    };
    const at::Tensor counted = share_of(true_tokens().ne(kIgnoredTarget));
    parts = {parts.front() / counted, counted,
             share_of(output.argmax(-1).eq(true_tokens())) / counted};
  } else {
    parts.insert(parts.end(), outputs_.begin() + (task_ == TaskKind::kCustom ? 1 : 0),
                 outputs_.end());
  }
  return at::cat(parts, 2);
}

double divisor_of_losses(const Dataset& data, const Split& split,
                         std::span<const ExampleId> examples, std::int64_t places) {
  if (data.task != TaskKind::kNextToken) return static_cast<double>(examples.size());
  std::int64_t counted = 0;
  for (const ExampleId example : examples)
    counted += counted_targets(targets_of(data, split, example).last(places));
  return static_cast<double>(std::max<std::int64_t>(counted, 1)) / static_cast<double>(places);
}

bool have_no_target(const Dataset& data, const Split& split, std::span<const ExampleId> examples) {
  return std::ranges::all_of(examples, [&](ExampleId example) {
    return counted_targets(targets_of(data, split, example)) == 0;
  });
}

std::vector<std::int64_t> counted_places(const Dataset& data, const Split& split,
                                         std::span<const ExampleId> examples, std::int64_t length) {
  std::vector<std::int64_t> places;
  for (std::int64_t row = 0; row < std::ssize(examples); ++row) {
    const std::span<const float> targets = targets_of(data, split, examples[row]);
    for (std::int64_t place = 0; place < length; ++place) {
      if (targets[place] != kIgnoredTarget) places.push_back((row * length) + place);
    }
  }
  if (std::ssize(places) == std::ssize(examples) * length) places.clear();
  return places;
}

at::Tensor mean_task_loss(TaskKind task, const at::Tensor& output, const at::Tensor& target,
                          const at::Tensor& class_weights, double label_smoothing) {
  const std::int64_t examples = target.size(0);
  const at::Tensor weights =
      class_weights.defined() ? class_weights.to(output.dtype()) : at::Tensor();
  if (task == TaskKind::kRegression)
    return (output.reshape(target.sizes()) - target).square().mean();
  if (task == TaskKind::kMultiLabel) {
    const at::Tensor soft =
        (target.to(output.dtype()) * (1 - label_smoothing)) + (label_smoothing / 2);
    return at::binary_cross_entropy_with_logits(output.reshape(target.sizes()), soft, weights);
  }
  at::Tensor logits = output.reshape({examples, -1});
  at::Tensor labels = target.reshape({examples, -1}).to(at::kLong);
  if (task == TaskKind::kNextToken) {
    logits = output.reshape({-1, output.size(-1)});
    labels = labels.slice(1, -logits.size(0) / examples);
  } else if (logits.size(1) == 1) {
    logits = at::constant_pad_nd(logits, {1, 0});
  }
  labels = labels.reshape(-1);
  if (task == TaskKind::kClassification && !weights.defined() && label_smoothing == 0)
    return at::cross_entropy_loss(logits, labels);
  // These ops all have rules for vmap. A minibatch in which nothing counts has the loss 0.
  const at::Tensor counts = labels.ne(kIgnoredTarget);
  const at::Tensor known = (labels * counts).unsqueeze(1);
  const at::Tensor logarithms = logits.log_softmax(1);
  const at::Tensor weighted = weights.defined() ? logarithms * weights : logarithms;
  at::Tensor each = weighted.gather(1, known).squeeze(1);
  if (label_smoothing > 0) each = each.lerp(weighted.mean(1), label_smoothing);
  const at::Tensor total =
      (weights.defined() ? weights.gather(0, known.squeeze(1)) * counts : counts).sum();
  return -(each * counts).sum() / total.masked_fill(total.eq(0), 1);
}

NormalizedBatch masked_batch_norm(const at::Tensor& x, const at::Tensor& mask,
                                  const at::Tensor& gain, const at::Tensor& bias,
                                  const at::Tensor& running_mean,
                                  const at::Tensor& running_variance, double epsilon) {
  const std::int64_t models = mask.size(1);
  // Everything is [examples, models, channels, positions], or broadcasts to that.
  const auto by_channel = [&](const at::Tensor& numbers) {
    return numbers.to(mask.dtype()).view({1, models, -1, 1});
  };
  const auto total = [](const at::Tensor& numbers) {
    return numbers.sum(at::IntArrayRef{0, 3}, /*keepdim=*/true);
  };
  const at::Tensor values =
      x.to(mask.dtype()).reshape({x.size(0), models, -1, x.size(2) * x.size(3)});
  const at::Tensor real = mask.view({-1, models, 1, 1});
  const at::Tensor count = real.sum(0, /*keepdim=*/true) * values.size(3);
  const at::Tensor learns = count > 1;

  const at::Tensor mean = at::where(learns, total(values * real) / count, by_channel(running_mean));
  // Zeros in the padding keep it from overflowing under the scale of a channel that barely varies.
  const at::Tensor centred = (values - mean) * real;
  const at::Tensor squares = total(centred.square());
  const at::Tensor variance = at::where(learns, squares / count, by_channel(running_variance));
  const at::Tensor unbiased = at::where(learns, squares / (count - 1), variance).detach();
  const at::Tensor normalized =
      at::addcmul(by_channel(bias), centred, by_channel(gain) * (variance + epsilon).rsqrt());
  return {normalized.reshape(x.sizes()).to(x.dtype()), mean.detach().view(-1).to(x.dtype()),
          unbiased.view(-1).to(x.dtype())};
}

}  // namespace starling
