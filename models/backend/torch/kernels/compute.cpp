#include "models/backend/torch/kernels/compute.h"

#include <ATen/ATen.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/GradMode.h>
#include <torch/version.h>

#include "models/backend/cpu/kernels.h"
#include "models/backend/torch/import/exported_model.h"
#include "models/backend/torch/kernels/kernels.h"
#include "models/backend/torch/runtime/gpus.h"
#include "models/backend/torch/runtime/process_settings.h"
#include "models/backend/torch/runtime/residence.h"
#include "models/backend/torch/runtime/saved_tensors.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

static_assert(std::string_view(TORCH_VERSION).starts_with(STARLING_TORCH_VERSION),
              "these headers belong to another LibTorch than the one that is linked");

/// The state of a dead unit decays through numbers below 1e-38, on which many CPUs crawl.
struct FlushDenormals {
  FlushDenormals() { at::Context::setFlushDenormal(true); }
  ~FlushDenormals() { at::Context::setFlushDenormal(false); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
};

template <class Body>
auto with_advice(const Body& body) {
  constexpr const char* kAdvice =
      "the GPU ran out of memory. Try --set runtime.memory=pinned, and --resume to go on from "
      "the last checkpoint; or use a smaller runtime.batch_memory, train.batch_size or "
      "runtime.dtype";
  constexpr int kCudaErrorMemoryAllocation = 2;
  try {
    return body();
  } catch (const c10::OutOfMemoryError&) {
    throw OutOfMemory(kAdvice);
  } catch (const c10::AcceleratorError& error) {
    // What LibTorch's own allocator does not hand out, such as pinned memory, fails this way.
    if (error.get_error_code() != kCudaErrorMemoryAllocation) throw;
    throw OutOfMemory(
        "CUDA could not allocate memory. If idle models are pinned, try --set runtime.memory=host; "
        "or use a smaller runtime.batch_memory");
  }
}

class TorchBackend final : public Backend, public Batching {
 public:
  TorchBackend(const Problem& problem, const ComputeSettings& settings)
      : runtime_(settings),
        train_(runtime_, problem, problem.data->train),
        test_(runtime_, problem, problem.data->test),
        test_sample_(problem),
        residence_(runtime_, settings.memory),
        divergence_(runtime_),
        work_(settings.work),
        context_{&problem,
                 &runtime_,
                 &train_,
                 &test_,
                 &test_sample_,
                 &divergence_,
                 [this](const OpCall& call) { return owner_of(call).work_.get(); }} {}

  std::vector<std::any> run(OpCall& call) const override {
    return std::move(run_kernel({&call, 1}).front());
  }
  std::string save(const std::any& value) const override { return value_to_bytes(value); }
  std::any load(std::string_view bytes) const override {
    prepare_thread();
    std::any value = value_from_bytes(bytes);
    auto* tensor = std::any_cast<at::Tensor>(&value);
    if (tensor != nullptr && residence_.keeps_on_device())
      *tensor = with_advice([&] { return tensor->to(runtime_.device()); });
    return value;
  }
  std::int64_t spillable_bytes(const std::any& value) const override {
    const auto* tensor = std::any_cast<at::Tensor>(&value);
    return tensor != nullptr ? static_cast<std::int64_t>(tensor->nbytes()) : 0;
  }
  std::vector<std::string> new_definitions() override { return pack_functions_but(announced_); }
  void define(std::string_view definition) override {
    defined_.push_back(unpack_function(definition));
  }
  Batching* batching() override { return runtime_.runs_in_windows() ? this : nullptr; }

 private:
  const TorchBackend& owner_of(const OpCall& call) const {
    return call.owner != nullptr ? dynamic_cast<const TorchBackend&>(*call.owner) : *this;
  }

  Kind kind_of(const Op& op) const override {
    const auto kernel = kernel_table().find(op.code);
    if (kernel == kernel_table().end() || !kernel->second.kind) return {};
    Kind kind = kernel->second.kind(context_, op);
    if (!runtime_.is_batched()) kind.most = 1;
    return kind;
  }
  std::vector<Outputs> run_together(std::span<OpCall> calls) override {
    residence_.join_fetches();
    return run_kernel(calls);
  }
  void fetch(std::any& value) override {
    if (auto* tensor = std::any_cast<at::Tensor>(&value))
      with_advice([&] { residence_.fetch(*tensor); });
  }
  void park(std::any& value) override {
    if (auto* tensor = std::any_cast<at::Tensor>(&value))
      with_advice([&] { residence_.park(*tensor); });
  }
  std::map<std::uint64_t, std::string> settle() override {
    residence_.wait_for_device();
    return divergence_.settle();
  }

  std::vector<Outputs> run_kernel(std::span<OpCall> calls) const {
    prepare_thread();
    const OpCode code = calls.front().code;
    const auto kernel = kernel_table().find(code);
    if (kernel == kernel_table().end())
      throw std::runtime_error("op " + name_of(code) + " has no kernel");
    const c10::NoGradGuard no_graph;
    const c10::DeviceGuard on_device(runtime_.device());
    const FlushDenormals flushing;
    try {
      return with_advice([&] { return kernel->second.run(context_, Calls(calls)); });
    } catch (const c10::Error& error) {
      throw std::runtime_error(
          text("op {} failed: {}", name_of(code), error.what_without_backtrace()));
    }
  }

  Runtime runtime_;
  ModelPasses train_;
  ModelPasses test_;
  TestSample test_sample_;
  Residence residence_;
  DivergenceWatch divergence_;
  std::shared_ptr<WorkCounter> work_;
  KernelContext context_;
  std::set<std::uint64_t> announced_;
  std::vector<SharedFunction> defined_;
};

}  // namespace

Compute torch_compute() { return torch_compute_on(c10::DeviceType::CUDA); }

Compute torch_compute_on(c10::DeviceType gpu_type) {
  const auto gpus = std::make_shared<Gpus>(gpu_type);
  return {
      .resolve_device = [gpus](const std::string& wanted,
                               int rank) { return gpus->resolve(wanted, rank); },
      .make_backend =
          [gpus](const Problem& problem, ComputeSettings settings) {
            prepare_thread();
            if (settings.device == "auto") settings.device = gpus->resolve("auto", 0);
            return with_advice([&] { return std::make_unique<TorchBackend>(problem, settings); });
          },
      .description = text("LibTorch {}, {} kernels", TORCH_VERSION, cpu_kernels<float>().name),
      .gpus = [gpus] { return gpus->describe(); },
      .free_memory = Gpus::free_memory,
      .all_gpus = [gpus] { return gpus->usable(); }};
}

void add_torch_models(ModelRegistry& registry) {
  registry.add(
      {.name = "exported",
       .summary = "Your own module, saved with starling.export or torch.export.save. It has one "
                  "size, starts from its "
                  "saved weights, and trains the parameters that have requires_grad.",
       .parameters = {{"path", Type::kPath, kRequired, "Give the .pt2 file."},
                      {"one_graph", Type::kFlag, kUnset,
                       "The file's one graph serves for training and for evaluation, since the "
                       "module never looks at self.training."}}},
      ModelMaker::of_data([](const Settings& settings, const Dataset& data) {
        return Architecture({load_exported_model(settings, data)});
      }));
}

}  // namespace starling
