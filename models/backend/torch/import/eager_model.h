#pragma once

#include <cstdint>
#include <memory>

#include "models/spec/layout.h"

// It has no LibTorch in it. Python hands over tensors through two ops of LibTorch's dispatcher:
//
// - starling::run_model gives a model's value at some place, from its blocks and its inputs.
// - starling::kept_tensor gives one of the tensors that all devices share.

namespace starling {

/// Any model, as a function that Python code can call and differentiate.
class EagerModel {
 public:
  explicit EagerModel(Layout layout);
  ~EagerModel();
  EagerModel(const EagerModel&) = delete;
  EagerModel& operator=(const EagerModel&) = delete;

  const Layout& layout() const { return layout_; }
  /// It names the model to those ops.
  std::int64_t address() const;

 private:
  class Runners;

  Layout layout_;
  std::unique_ptr<Runners> runners_;
};

}  // namespace starling
