#include "models/torch/forward.h"

#include <ATen/ATen.h>
#include <cmath>
#include "models/torch/keyed_draws.h"
#include "models/torch/padding.h"

namespace starling {
namespace {

/// Between layers, values are [examples, models × channels, height, width], so that convolutions,
/// norms and pooling treat each model as a group of channels.
class ForwardPass {
 public:
  ForwardPass(const Runtime& runtime, const Layout& layout, const at::Tensor& weights,
              TrainingPass* training)
      : runtime_(&runtime), training_(training), models_(weights.size(0)) {
    std::vector<std::int64_t> counts;
    for (const Block& block : layout.blocks) counts.push_back(block.count());
    blocks_ = weights.split_with_sizes(counts, 1);
  }

  at::Tensor through(const Layer& layer, at::Tensor x) {
    using enum Layer::Kind;
    const Window& window = layer.window;
    switch (layer.kind) {
      case kDense:
        return affine(by_model(x), layer.block, layer.block + 1)
            .transpose(0, 1)
            .reshape({x.size(0), -1, 1, 1});
      case kConvolution:
        return at::conv2d(
            x,
            blocks_[layer.block].reshape({-1, layer.input.channels, window.height, window.width}),
            layer.has_bias ? std::optional(flat(layer.block + 1)) : std::nullopt, window.stride,
            window.padding, 1, models_);
      case kRelu:
        return activate(x);
      case kTanh:
        return x.tanh();
      case kMaxPool:
        return at::max_pool2d(x, window.height, window.stride, window.padding);
      case kAveragePool:
        return x.mean({2, 3}, /*keepdim=*/true);
      case kFlatten:
        return x;
      case kDropout:
        return drop(x, layer.rate);
      case kBatchNorm:
        return batch_norm(layer, x);
      case kGroupNorm:
        return at::group_norm(x.contiguous(), models_ * layer.groups, flat(layer.block),
                              flat(layer.block + 1));
      case kLstm:
        return lstm(layer, x);
      case kLastStep:
        return x.narrow(2, x.size(2) - 1, 1);
      case kFork:
        return set_aside_ = x;
      case kSwitch:
        return std::exchange(set_aside_, x);
      case kJoin:
        return x + set_aside_;
      default:
        break;
    }
    throw std::logic_error("a layer of an unknown kind");
  }

 private:
  at::Tensor flat(int block) const { return blocks_[block].reshape(-1); }
  /// As [models, examples, numbers].
  at::Tensor by_model(const at::Tensor& x) const {
    return x.reshape({x.size(0), models_, -1}).transpose(0, 1);
  }

  at::Tensor affine(const at::Tensor& rows, int weight, int bias) const {
    const at::Tensor matrix = blocks_[weight].unflatten(1, {-1, rows.size(2)});
    if (models_ == 1) return at::baddbmm(blocks_[bias].unsqueeze(1), rows, matrix.transpose(1, 2));
    // With the weights first, their gradient is made in their own layout. Transposing it for every
    // model would take longer than the product.
    return at::baddbmm(blocks_[bias].unsqueeze(2), matrix, rows.transpose(1, 2)).transpose(1, 2);
  }

  at::Tensor activate(const at::Tensor& sums) const {
    at::Tensor x = sums.relu();
    if (training_ == nullptr) return x;
    if (training_->loss.activation_gain != 1) x = x * training_->loss.activation_gain;
    if (training_->loss.activation_bits == 0) return x;
    const at::Tensor values =
        x.detach().reshape({x.size(0), models_, -1}).to(runtime_->arithmetic());
    const at::Tensor real =
        training_->mask.defined() ? values * training_->mask.unsqueeze(2) : values;
    const at::Tensor top = real.amax({0, 2}, /*keepdim=*/true).clamp_min(1e-30);
    const double gaps = std::ldexp(1.0, training_->loss.activation_bits) - 1;
    const at::Tensor rounded = (values / top * gaps + 0.5).floor() * top / gaps;
    return x +
           (rounded - values).reshape(x.sizes()).to(x.dtype());  // Gradients pass straight through.
  }

  at::Tensor drop(const at::Tensor& x, double rate) {
    if (training_ == nullptr || rate == 0) return x;
    ++dropouts_;
    const std::int64_t examples = x.size(0);
    const std::int64_t units = x.numel() / examples / models_;
    std::vector<at::Tensor> pieces;
    for (std::int64_t first = 0; first < examples; first += training_->piece_length) {
      const auto stream =
          static_cast<std::int64_t>(subkey(training_->first_piece + std::ssize(pieces), dropouts_));
      const std::int64_t count = std::min(training_->piece_length, examples - first) * units;
      pieces.push_back(
          keyed_uniform(training_->keys, stream, count, runtime_->arithmetic()).ge(rate));
    }
    const at::Tensor kept = pieces.size() == 1 ? pieces.front() : at::cat(pieces, 1);
    return x * kept.view({models_, examples, -1}).transpose(0, 1).reshape(x.sizes()) / (1 - rate);
  }

  at::Tensor batch_norm(const Layer& layer, const at::Tensor& x) {
    constexpr double kEpsilon = 1e-5;
    const at::Tensor gain = flat(layer.block);
    const at::Tensor bias = flat(layer.block + 1);
    const at::Tensor mean = flat(layer.statistics).detach();
    const at::Tensor variance = flat(layer.statistics + 1).detach();
    NormalizedBatch batch{.mean = mean.clone(), .variance = variance.clamp_min(0)};
    if (training_ != nullptr && training_->mask.defined()) {
      batch =
          masked_batch_norm(x, training_->mask, gain, bias, batch.mean, batch.variance, kEpsilon);
    } else {
      // One value has no variance, so a lone example is normalized as in evaluation.
      const bool learns = training_ != nullptr && x.numel() > x.size(1);
      batch.values = at::batch_norm(x, gain, bias, batch.mean, batch.variance, learns,
                                    /*momentum=*/1, kEpsilon, /*cudnn_enabled=*/true);
    }
    if (training_ == nullptr) return batch.values;
    training_->statistics_gaps.push_back((mean - batch.mean).view({models_, -1}));
    training_->statistics_gaps.push_back((variance - batch.variance).view({models_, -1}));
    return batch.values;
  }

  at::Tensor lstm(const Layer& layer, const at::Tensor& x) const {
    const std::int64_t examples = x.size(0);
    const std::int64_t steps = x.size(2);
    const at::Tensor rows = x.unflatten(1, {models_, -1})
                                .permute({1, 3, 0, 2, 4})
                                .reshape({models_, steps * examples, -1});
    at::Tensor hidden = at::zeros({models_, examples, layer.output.channels}, x.options());
    at::Tensor cell = hidden;
    std::vector<at::Tensor> outputs;
    for (const at::Tensor& from_input :
         affine(rows, layer.block, layer.block + 2).chunk(steps, 1)) {
      const std::vector<at::Tensor> gates =
          (from_input + affine(hidden, layer.block + 1, layer.block + 3)).chunk(4, 2);
      cell = (gates[1].sigmoid() * cell) + (gates[0].sigmoid() * gates[2].tanh());
      hidden = outputs.emplace_back(gates[3].sigmoid() * cell.tanh());
    }
    return at::stack(outputs, 3).transpose(0, 1).reshape({examples, -1, steps, 1});
  }

  const Runtime* runtime_;
  TrainingPass* training_;
  std::int64_t models_;
  std::vector<at::Tensor> blocks_;
  at::Tensor set_aside_;
  int dropouts_ = 0;
};

}  // namespace

at::Tensor forward(const Runtime& runtime, const Layout& layout, const at::Tensor& weights,
                   const at::Tensor& input, TrainingPass* training) {
  ForwardPass pass(runtime, layout, weights, training);
  at::Tensor x = input.flatten(1, 2);
  for (const Layer& layer : layout.layers) x = pass.through(layer, std::move(x));
  return x.reshape({input.size(0), weights.size(0), -1});
}

}  // namespace starling
