#pragma once

#include <functional>

#include "models/backend/cpu/compiler/plan.h"
#include "models/backend/torch/tracing/recorder.h"

namespace starling::compiler {

/// A function of tensors, for one shape of them, traced once and then replayed on the CPU.
class CompiledPass {
 public:
  /// What tracing leaves.
  struct Traced {
    std::vector<at::Tensor> results;
    at::Tensor images;  ///< If it is defined, an input that a run can give as stored pixels.
  };

  /// `trace` is called once, while a Recorder of these arguments is active. If it fails, the pass
  /// has an obstacle, and cannot run.
  CompiledPass(at::ScalarType type, int given_regions, bool keeps_strides,
               const std::function<Traced(Recorder&)>& trace);

  const std::string& obstacle() const { return obstacle_; }
  /// Of the products that are left to LibTorch, by op.
  const std::map<std::string, double>& library_flops() const { return library_flops_; }
  /// About how many bytes it holds.
  Index weight() const { return weight_; }
  template <class T>
  const Plan<T>& plan() const {
    return std::get<Plan<T>>(plan_);
  }

  /// The frame has the given regions, with any pointer for the arena. `arena` grows as needed.
  template <class T>
  void run(Frame<T>& frame, at::Tensor& arena) const;
  /// Copies of what the last run in that frame gave.
  template <class T>
  std::vector<at::Tensor> results(const Frame<T>& frame) const;

 private:
  struct Output {
    Extents sizes;
    at::ScalarType type, held_as;
  };

  std::variant<std::monostate, Plan<float>, Plan<double>> plan_;
  std::string obstacle_;
  std::size_t given_regions_;
  std::vector<at::Tensor> constants_;
  std::vector<Output> outputs_;
  std::map<std::string, double> library_flops_;
  Index weight_ = 0;
};

}  // namespace starling::compiler
