#include "models/torch/classifier.h"

#include <ATen/ops/conv2d.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

#include "models/cpu/dense_network.h"

namespace starling {
namespace {

std::vector<at::Tensor> blocks_of(const Layout& layout, const at::Tensor& flat) {
  std::vector<at::Tensor> blocks;
  blocks.reserve(layout.blocks.size());
  for (const Block& block : layout.blocks) {
    blocks.push_back(flat.narrow(0, block.offset, block.count()).view(block.shape));
  }
  return blocks;
}

/// Calls `body` on pieces small enough that a full batch of any size fits in memory.
template <class Body>
void in_chunks(const Layout& layout, std::span<const ExampleId> examples, const Body& body) {
  constexpr std::int64_t kNumbersAtOnce = 1 << 22;
  const std::size_t chunk = 1 + (kNumbersAtOnce / (layout.activations + layout.input.numbers()));
  for (std::size_t start = 0; start < examples.size(); start += chunk) {
    body(examples.subspan(start, std::min(chunk, examples.size() - start)));
  }
}

}  // namespace

at::Tensor forward(const Layout& layout, const std::vector<at::Tensor>& blocks, at::Tensor input) {
  at::Tensor x = std::move(input);
  for (const Layer& layer : layout.layers) {
    switch (layer.kind) {
      case Layer::Kind::kDense:
        x = at::linear(x.flatten(1), blocks[layer.block], blocks[layer.block + 1]);
        break;
      case Layer::Kind::kConvolution:
        x = at::conv2d(x, blocks[layer.block], blocks[layer.block + 1], 1, layer.padding);
        break;
      case Layer::Kind::kRelu:
        x = x.relu();
        break;
      case Layer::Kind::kMaxPool:
        x = at::max_pool2d(x, layer.kernel);
        break;
      case Layer::Kind::kFlatten:
        x = x.flatten(1);
        break;
    }
  }
  return x;
}

Classifier::Classifier(const Runtime& runtime, const Architecture& architecture, const Split& split)
    : runtime_(&runtime),
      architecture_(&architecture),
      split_(&split),
      features_((split.pixels.empty() ? runtime.view(split.numbers) : runtime.view(split.pixels))
                    .view({split.size(), -1})),
      labels_(runtime.view<Label>(split.labels)) {}

Classifier::Batch Classifier::gather(const Layout& layout,
                                     std::span<const ExampleId> examples) const {
  const at::Tensor rows = runtime_->view(examples);
  at::Tensor features = features_.index_select(0, rows).to(runtime_->options());
  if (!split_->pixels.empty()) features.div_(255);
  const Shape& shape = layout.input;
  return {features.view({-1, shape.channels, shape.height, shape.width}),
          labels_.index_select(0, rows).to(at::kLong)};
}

at::Tensor Classifier::gradient(const Objective& objective, const at::Tensor& weights,
                                std::span<const ExampleId> batch) const {
  const Layout& layout = architecture_->at(objective.size);
  if (is_tuned(layout)) {
    at::Tensor result = at::empty_like(weights);
    with_numbers(weights, [&]<class T>(T* numbers) {
      DenseNetwork<T>(layout, *split_).gradient(numbers, batch, objective.l2, result.data_ptr<T>());
    });
    return result;
  }
  at::Tensor result = weights.mul(objective.l2);
  const std::vector<at::Tensor> totals = blocks_of(layout, result);
  std::vector<at::Tensor> leaves = blocks_of(layout, weights);
  for (at::Tensor& leaf : leaves) leaf = leaf.detach().requires_grad_();
  const c10::AutoGradMode recording(true);
  in_chunks(layout, batch, [&](std::span<const ExampleId> chunk) {
    const Batch examples = gather(layout, chunk);
    const at::Tensor loss = at::cross_entropy_loss(forward(layout, leaves, examples.features),
                                                   examples.labels, {}, at::Reduction::Sum);
    const std::vector<at::Tensor> parts =
        torch::autograd::grad({loss.div(std::ssize(batch))}, leaves);
    for (std::size_t i = 0; i < parts.size(); ++i) totals[i].add_(parts[i]);
  });
  return result;
}

bool Classifier::try_descend(const Objective& objective, const at::Tensor& weights,
                             std::span<const ExampleId> batch, double lr) const {
  const Layout& layout = architecture_->at(objective.size);
  if (!is_tuned(layout) || batch.size() > DenseNetwork<float>::kChunk) return false;
  with_numbers(weights, [&]<class T>(T* numbers) {
    DenseNetwork<T>(layout, *split_).descend(numbers, batch, lr, objective.l2);
  });
  return true;
}

Predictions Classifier::predict(int size, const at::Tensor& weights,
                                std::span<const ExampleId> examples) const {
  const Layout& layout = architecture_->at(size);
  if (is_tuned(layout)) {
    return with_numbers(weights, [&]<class T>(T* numbers) {
      return DenseNetwork<T>(layout, *split_).predict(numbers, examples);
    });
  }
  Predictions predictions;
  const std::vector<at::Tensor> blocks = blocks_of(layout, weights);
  in_chunks(layout, examples, [&](std::span<const ExampleId> chunk) {
    const Batch batch = gather(layout, chunk);
    const at::Tensor logits = forward(layout, blocks, batch.features);
    for (const double label : Runtime::to_host(logits.argmax(1))) {
      predictions.labels.push_back(static_cast<std::int64_t>(label));
    }
    std::ranges::copy(
        Runtime::to_host(at::cross_entropy_loss(logits, batch.labels, {}, at::Reduction::None)),
        std::back_inserter(predictions.losses));
  });
  return predictions;
}

}  // namespace starling
