#include "models/backend/torch/training/padding.h"

#include <ATen/ATen.h>

namespace starling {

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
