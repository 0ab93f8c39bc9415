#pragma once

#include <torch/csrc/jit/api/module.h>

namespace starling {

/// A parameter or buffer of a loaded module, with every attribute that is tied to it.
class ModuleTensor {
 public:
  /// The trained parameters, then the frozen ones, then the buffers.
  static std::vector<ModuleTensor> all_of(const torch::jit::Module& module);

  const std::vector<std::string>& names() const { return names_; }
  bool is_trained() const { return is_parameter_ && tensor_.requires_grad(); }
  bool is_parameter() const { return is_parameter_; }
  bool is_batch_counter() const { return names_.front().ends_with("num_batches_tracked"); }
  /// What gradients are taken by.
  const at::Tensor& leaf() const { return tensor_; }
  /// A pass may have assigned another tensor to the attribute.
  at::Tensor now() const;
  /// Takes `values` without a copy.
  void set(const at::Tensor& values);

 private:
  at::Tensor tensor_;
  bool is_parameter_ = false;
  std::vector<std::string> names_;
  std::vector<std::pair<torch::jit::Module, std::string>> attributes_;
};

}  // namespace starling
