#include "models/backend/torch/training/objective.h"

#include <ATen/ATen.h>

namespace starling {
namespace {

/// Over the last axis of the logits.
at::Tensor cross_entropies(const at::Tensor& logits, const at::Tensor& labels) {
  return at::cross_entropy_loss(logits.flatten(0, -2), labels.reshape(-1), {}, at::Reduction::None)
      .view(labels.sizes());
}

}  // namespace

Objective::Objective(const Dataset& data, const DeviceExamples::Chunk& chunk,
                     const std::vector<at::Tensor>& outputs, at::ScalarType type)
    : task_(data.task), labels_(chunk.labels.t()) {
  if (chunk.targets.defined()) targets_ = chunk.targets.transpose(0, 1);
  const std::int64_t models = labels_.size(0);
  const std::int64_t examples = labels_.size(1);
  for (const at::Tensor& given : outputs) {
    at::Tensor output = given.to(type);
    if (task_ == TaskKind::kCustom) {
      // A mean over the examples counts for each of them.
      output = output.reshape({models, -1, 1}).expand({-1, examples, -1});
    } else if (task_ == TaskKind::kNextToken) {
      output = output.reshape({models, examples, -1, output.size(-1)});
    } else {
      output = output.reshape({models, examples, -1});
    }
    // A lone logit is that of the second class against a first of 0.
    if (task_ == TaskKind::kClassification && output.size(2) == 1)
      output = at::constant_pad_nd(output, {1, 0});
    outputs_.push_back(std::move(output));
  }
}

at::Tensor Objective::true_tokens() const { return targets_.slice(2, -places()).to(at::kLong); }

at::Tensor Objective::losses() const {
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
      return cross_entropies(output, true_tokens()).mean(2);
    case TaskKind::kCustom:
      break;
  }
  return output.squeeze(2);
}

at::Tensor Objective::records() const {
  const at::Tensor& output = outputs_.front();
  std::vector<at::Tensor> parts{losses().unsqueeze(2)};
  if (task_ == TaskKind::kClassification) {
    parts.push_back(output.argmax(2, /*keepdim=*/true).to(output.dtype()));
    if (output.size(2) == 2) parts.push_back(output.narrow(2, 1, 1) - output.narrow(2, 0, 1));
  } else if (task_ == TaskKind::kNextToken) {
    const auto share_of = [&](const at::Tensor& is_so) {
      return is_so.to(output.dtype()).mean(2, /*keepdim=*/true);
    };
    const at::Tensor counted = share_of(true_tokens().ne(kIgnoredTarget));
    parts = {parts.front() / counted, counted,
             share_of(output.argmax(3).eq(true_tokens())) / counted};
  } else {
    parts.insert(parts.end(), outputs_.begin() + (task_ == TaskKind::kCustom ? 1 : 0),
                 outputs_.end());
  }
  return at::cat(parts, 2);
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
