#include "models/torch/compute.h"

#include <ATen/Parallel.h>
#include <c10/core/GradMode.h>
#include <torch/version.h>

#include <cmath>
#include <mutex>

#include "models/cpu/kernels.h"
#include "models/torch/kernels.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// Sums split over threads would round differently with their number. The setting is per thread.
void use_one_intra_op_thread() {
  thread_local bool done = false;
  if (done) return;
  static std::once_flag process_wide;
  std::call_once(process_wide, [] { at::set_num_threads(1); });
  at::init_num_threads();
  done = true;
}

class TorchBackend final : public Backend {
 public:
  TorchBackend(const Problem& problem, const ComputeSettings& settings)
      : runtime_(settings),
        train_(runtime_, problem.architecture, problem.data->train),
        test_(runtime_, problem.architecture, problem.data->test),
        context_{&problem, &runtime_, &train_, &test_} {
    add_training_kernels(kernels_);
    add_vector_kernels(kernels_);
  }

  std::vector<std::any> run(OpCall& call) const override {
    use_one_intra_op_thread();
    const auto kernel = kernels_.find(call.code);
    if (kernel == kernels_.end())
      throw std::runtime_error("op " + name_of(call.code) + " has no kernel");
    const c10::NoGradGuard no_graph;
    try {
      return kernel->second(context_, call);
    } catch (const c10::Error& error) {
      // LibTorch refuses a rate or a scale that the tensors' type cannot hold.
      const std::string cause = error.what_without_backtrace();
      if (cause.find("without overflow") != std::string::npos) throw Diverged(cause);
      throw std::runtime_error(text("op {} failed: {}", name_of(call.code), cause));
    }
  }

 private:
  Runtime runtime_;
  Classifier train_;
  Classifier test_;
  KernelContext context_;
  KernelTable kernels_;
};

}  // namespace

void KernelContext::require_finite(const at::Tensor& tensor, const char* what) const {
  if (std::isfinite(runtime->largest_magnitude(tensor))) return;
  throw Diverged(text("its {} became infinite or NaN", what));
}

Compute torch_compute() {
  return {.resolve_device = resolve_device,
          .make_backend =
              [](const Problem& problem, const ComputeSettings& settings) {
                use_one_intra_op_thread();
                return std::make_unique<TorchBackend>(problem, settings);
              },
          .description = text("LibTorch {}, {} kernels", TORCH_VERSION, cpu_kernels<float>().name)};
}

}  // namespace starling
