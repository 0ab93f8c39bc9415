#include "models/backend/torch/runtime/process_settings.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/DefaultDtype.h>
#include <atomic>
#include <mutex>

namespace starling {
namespace {

struct Preparation {
  static inline std::mutex mutex;
  /// It goes up when the settings are undone, so that all threads prepare again.
  static inline std::atomic<int> number = 1;
  static inline std::atomic<int> threads_of_host = 1;
};

/// All that the old and the new way of choosing float32's precision set. Where only one of them
/// is put back, PyTorch refuses to read the other.
std::function<void()> restorer_of_precisions() {
  using Backend = at::Float32Backend;
  using enum at::Float32Op;
  at::Context& torch = at::globalContext();
  const auto old_way = [](const auto& read) -> std::optional<decltype(read())> {
    try {
      return read();
    } catch (const c10::Error&) {
      return std::nullopt;  // The host has used the new way, which is put back below.
    }
  };
  const auto of_products = old_way([&] { return torch.float32MatmulPrecision(); });
  const auto of_cudnn = old_way([&] { return torch.allowTF32CuDNN(); });
  std::vector<std::tuple<Backend, at::Float32Op, at::Float32Precision>> precisions;
  for (const Backend backend : {Backend::CUDA, Backend::MKLDNN}) {
    for (const at::Float32Op op : {CONV, RNN, MATMUL})
      precisions.emplace_back(backend, op, torch.float32Precision(backend, op));
  }
  return [=, &torch] {
    const std::array names{"highest", "high", "medium"};
    if (of_products)
      torch.setFloat32MatmulPrecision(names.at(static_cast<std::size_t>(*of_products)));
    torch.setAllowTF32CuDNN(of_cudnn.value_or(true));
    for (const auto& [backend, op, precision] : precisions)
      torch.setFloat32Precision(backend, op, precision);
  };
}

std::function<void()> restorer_of_gpu_settings() {
  at::Context& torch = at::globalContext();
  return [&torch, is_deterministic = torch.deterministicCuDNN(),
          benchmarks = torch.benchmarkCuDNN(), uses_cudnn = torch.userEnabledCuDNN(),
          half = torch.allowFP16ReductionCuBLAS(), bfloat = torch.allowBF16ReductionCuBLAS()] {
    using enum at::CuBLASReductionOption;
    torch.setDeterministicCuDNN(is_deterministic);
    torch.setBenchmarkCuDNN(benchmarks);
    torch.setUserEnabledCuDNN(uses_cudnn);
    torch.setAllowFP16ReductionCuBLAS(half == AllowReducedPrecisionWithSplitK,
                                      half != DisallowReducedPrecisionDisallowSplitK);
    torch.setAllowBF16ReductionCuBLAS(bfloat == AllowReducedPrecisionWithSplitK,
                                      bfloat != DisallowReducedPrecisionDisallowSplitK);
  };
}

}  // namespace

void prepare_thread() {
  thread_local int done = 0;
  if (done == Preparation::number) return;
  const std::scoped_lock lock(Preparation::mutex);
  done = Preparation::number;
  // A thread copies the process's count when it first asks, so that must not come later.
  at::get_num_threads();
  // Sums split over threads would round differently with their number.
  at::set_num_threads(1);
  pool_cpu_buffers();
}

ThreadsOfHost::ThreadsOfHost() {
  const std::scoped_lock lock(Preparation::mutex);
  at::set_num_threads(Preparation::threads_of_host);
}

ThreadsOfHost::~ThreadsOfHost() {
  const std::scoped_lock lock(Preparation::mutex);
  at::set_num_threads(1);
}

void prepare_for_gpus(bool allows_tf32) {
  // LibTorch's defaults differ between its libraries, and an environment variable can change them.
  at::Context& torch = at::globalContext();
  torch.setDeterministicCuDNN(true);
  torch.setBenchmarkCuDNN(false);
  torch.setUserEnabledCuDNN(true);
  torch.setAllowTF32CuDNN(allows_tf32);
  torch.setAllowTF32CuBLAS(allows_tf32);
  torch.setAllowFP16ReductionCuBLAS(false);
  torch.setAllowBF16ReductionCuBLAS(false);
}

BorrowedLibTorch::BorrowedLibTorch() {
  at::Context& torch = at::globalContext();
  restore_ = [&torch, precisions = restorer_of_precisions(), gpus = restorer_of_gpu_settings(),
              threads = at::get_num_threads(), type = c10::get_default_dtype(),
              uses_onednn = torch.userEnabledMkldnn(),
              is_deterministic = torch.deterministicAlgorithms(),
              only_warns = torch.deterministicAlgorithmsWarnOnly()] {
    precisions();
    gpus();
    at::set_num_threads(threads);
    c10::set_default_dtype(type);
    torch.setUserEnabledMkldnn(uses_onednn);
    torch.setDeterministicAlgorithms(is_deterministic, only_warns);
  };
  Preparation::threads_of_host = at::get_num_threads();
  torch.setFloat32MatmulPrecision("highest");
  for (const at::Float32Op op : {at::Float32Op::CONV, at::Float32Op::RNN})
    torch.setFloat32Precision(at::Float32Backend::MKLDNN, op, at::Float32Precision::IEEE);
  c10::set_default_dtype(caffe2::TypeMeta::Make<float>());
  torch.setUserEnabledMkldnn(true);
  torch.setDeterministicAlgorithms(false, false);
}

BorrowedLibTorch::~BorrowedLibTorch() {
  const std::scoped_lock lock(Preparation::mutex);
  ++Preparation::number;
  stop_pooling_cpu_buffers();
  restore_();
}

}  // namespace starling
