#pragma once

#include <ATen/core/Tensor.h>
#include <functional>
#include <memory>
#include <mutex>
#include "models/architecture.h"
#include "sim/random.h"

namespace starling {

/// A TorchScript module as a function of flat weights. Each call borrows a copy of the module and
/// overwrites all its tensors, so nothing leaks from one device to the next. Frozen weights, and
/// integer buffers that training leaves alone, are no part of the flat weights.
class ScriptedModel {
 public:
  /// Throws an InputError unless the file holds a classifier of this input.
  static Layout load(const Settings& settings, Shape input, int classes);

  ScriptedModel();
  ~ScriptedModel();

  at::Tensor logits(const at::Tensor& weights, const at::Tensor& input) const;
  /// The gradient of `loss(logits)`, with running statistics as UpdateRule wants them.
  at::Tensor gradient(const at::Tensor& weights, const at::Tensor& input, RandomKey key,
                      const std::function<at::Tensor(const at::Tensor&)>& loss) const;

 private:
  struct Copy;

  std::unique_ptr<Copy> new_copy() const;
  std::shared_ptr<Copy> borrow(const at::Tensor& weights, bool training) const;
  at::Tensor call(Copy& copy, const at::Tensor& input, RandomKey key) const;
  void carry(const std::function<bool(std::size_t)>& is_carried);
  void probe(Layout& layout, int classes);
  std::vector<bool> changed_by_training(const Shape& input);
  void describe(const Copy& copy, const Settings& settings, Layout& layout);

  std::string file_;
  std::vector<at::Tensor> stored_;    ///< Every tensor of the module; the trained ones come first.
  std::vector<std::size_t> carried_;  ///< Which of them the flat weights hold.
  std::size_t trained_ = 0;
  std::vector<double> weights_;
  std::vector<std::int64_t> input_shape_;
  bool is_random_ = false;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Copy>> idle_;
};

}  // namespace starling
