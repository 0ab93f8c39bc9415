#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "models/op_fields.h"
#include "models/scores.h"
#include "models/torch/runtime.h"

namespace starling {

/// A model's logits. It is a function of the flat weights, so it has no state to leak and does not
/// touch LibTorch's global generator.
at::Tensor forward(const Layout& layout, const std::vector<at::Tensor>& blocks, at::Tensor input);

/// Gradients and predictions on one split of the data. Dense networks on the CPU take the tuned
/// path; all else goes through autograd.
class Classifier {
 public:
  Classifier(const Runtime& runtime, const Architecture& architecture, const Split& split);

  at::Tensor gradient(const Objective& objective, const at::Tensor& weights,
                      std::span<const ExampleId> batch) const;
  /// Takes a plain SGD step without forming the gradient. False if that cannot be done here.
  bool try_descend(const Objective& objective, const at::Tensor& weights,
                   std::span<const ExampleId> batch, double lr) const;
  Predictions predict(int size, const at::Tensor& weights,
                      std::span<const ExampleId> examples) const;

 private:
  struct Batch {
    at::Tensor features;
    at::Tensor labels;
  };

  bool is_tuned(const Layout& layout) const { return runtime_->is_tuned() && layout.is_dense(); }
  Batch gather(const Layout& layout, std::span<const ExampleId> examples) const;

  const Runtime* runtime_;
  const Architecture* architecture_;
  const Split* split_;
  at::Tensor features_;
  at::Tensor labels_;
};

}  // namespace starling
