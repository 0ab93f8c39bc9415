#include "tests/support/stand_in_device.h"

#include <ATen/ATen.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <torch/library.h>
#include <mutex>
#include <set>
#include "models/backend/torch/runtime/gpus.h"

namespace starling {
namespace {

constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;

StandIn counts;
/// Runs that go side by side take turns to compute, but not to start or to free their values.
std::mutex counting;
thread_local c10::StreamId current_stream = 0;
thread_local c10::DeviceIndex current_gpu = 0;

c10::Device current_device() { return {kType, current_gpu}; }

void count_one(std::int64_t& counter) {
  const std::scoped_lock lock(counting);
  ++counter;
}

struct GpuMemory final : c10::DeviceAllocator {
  static void release(void* memory) {
    const std::scoped_lock lock(counting);
    counts.bytes -= static_cast<std::int64_t>(malloc_usable_size(memory));
    counts.cached_bytes += static_cast<std::int64_t>(malloc_usable_size(memory));
    std::free(memory);
  }
  c10::DataPtr allocate(std::size_t bytes) override {
    const std::scoped_lock lock(counting);
    TORCH_CHECK_WITH(OutOfMemoryError,
                     counts.bytes + static_cast<std::int64_t>(bytes) <= counts.capacity,
                     "the stand-in is full");
    void* memory = std::aligned_alloc(64, (bytes + 64) / 64 * 64);
    const auto taken = static_cast<std::int64_t>(malloc_usable_size(memory));
    counts.bytes += taken;
    counts.cached_bytes = std::max<std::int64_t>(counts.cached_bytes - taken, 0);
    counts.peak_bytes = std::max(counts.peak_bytes, counts.bytes);
    return {memory, memory, release, current_device()};
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
  std::pair<std::size_t, std::size_t> getMemoryInfo(c10::DeviceIndex) override {
    return {counts.capacity - counts.bytes - counts.cached_bytes, counts.capacity};
  }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override { counts.cached_bytes = 0; }
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override { return {}; }
  void resetAccumulatedStats(c10::DeviceIndex) override {}
  void resetPeakStats(c10::DeviceIndex) override {}
} gpu_memory;

struct PinnedMemory final : c10::Allocator {
  static void release(void* memory) { std::free(memory); }
  c10::DataPtr allocate(std::size_t bytes) override {
    void* memory = std::aligned_alloc(64, (bytes + 64) / 64 * 64);
    return {memory, memory, release, at::kCPU};
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
} pinned_memory;

struct Guard final : c10::impl::DeviceGuardImplInterface {
  static c10::Stream stream(c10::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, device, id);
  }
  c10::DeviceType type() const override { return kType; }
  c10::Device exchangeDevice(c10::Device next) const override {
    return {kType, std::exchange(current_gpu, next.index())};
  }
  c10::Device getDevice() const override { return current_device(); }
  void setDevice(c10::Device next) const override { current_gpu = next.index(); }
  void uncheckedSetDevice(c10::Device next) const noexcept override { current_gpu = next.index(); }
  c10::DeviceIndex deviceCount() const noexcept override { return counts.gpus; }
  c10::Stream getStream(c10::Device device) const override {
    return stream(device, current_stream);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return stream(device, 0); }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override {
    return stream(device, 1);
  }
  c10::Stream exchangeStream(c10::Stream next) const override {
    return stream(next.device(), std::exchange(current_stream, next.id()));
  }
  void record(void**, const c10::Stream&, const c10::DeviceIndex,
              const c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
  void synchronizeStream(const c10::Stream&) const override { count_one(counts.synchronisations); }
} guard;

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_memory; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override {
    return at::detail::getDefaultCPUGenerator();
  }
} hooks;

/// The same memory, as a CPU tensor.
at::Tensor host_view(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                       at::TensorOptions(tensor.dtype()));
}

at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                         std::optional<at::ScalarType> type, std::optional<at::Layout> = {},
                         std::optional<at::Device> device = {}, std::optional<bool> = {}) {
  const c10::OptionalDeviceGuard on_gpu(device);
  return at::detail::empty_strided_generic(sizes, strides, &gpu_memory,
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(type));
}

at::Tensor empty(c10::IntArrayRef sizes, std::optional<at::ScalarType> type,
                 std::optional<at::Layout>, std::optional<at::Device> device, std::optional<bool>,
                 std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard on_gpu(device);
  return at::detail::empty_generic(sizes, &gpu_memory,
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(type), format);
}

at::Tensor adopt(const at::Tensor& result) {
  if (!result.defined()) return result;
  at::Tensor adopted = empty_strided(result.sizes(), result.strides(), result.scalar_type());
  host_view(adopted).copy_(result);
  return adopted;
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): LibTorch fixes this signature.
const at::Tensor& resize_empty(const at::Tensor& tensor, c10::IntArrayRef sizes,
                               std::optional<at::MemoryFormat> = {}) {
  if (tensor.sizes() == sizes) return tensor;
  TORCH_CHECK(tensor.numel() == 0, "the stand-in resizes only empty tensors");
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(
      empty(sizes, tensor.scalar_type(), {}, tensor.device(), {}, {}).storage());
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  return tensor;
}

// NOLINTEND(bugprone-return-const-ref-from-parameter)

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  std::unique_lock lock(counting);
  if (from.device() == to.device()) {
    ++counts.launches;
  } else {
    ++counts.copies;
    (from.is_cpu() ? counts.bytes_from_host : counts.bytes_to_host) +=
        static_cast<std::int64_t>(to.nbytes());
    if (current_stream != 0) ++counts.second_stream_copies;
    const bool is_pinned =
        (from.is_cpu() ? from : to).storage().data_ptr().get_deleter() == PinnedMemory::release;
    if (!non_blocking || !is_pinned) ++counts.synchronisations;
  }
  lock.unlock();
  host_view(to).copy_(host_view(from));
  return to;
}

/// It notes the GPU that the op's tensors are on.
c10::IValue on_host(const c10::IValue& argument, const std::string& op,
                    std::optional<c10::Device>& gpu) {
  const auto checked = [&](const at::Tensor& tensor) {
    if (tensor.defined() && !tensor.is_cpu()) {
      TORCH_CHECK(gpu.value_or(tensor.device()) == tensor.device(), op, " mixes two devices");
      gpu = tensor.device();
    }
    TORCH_CHECK(!tensor.defined() || !tensor.is_cpu() || tensor.dim() == 0, op, " mixes devices");
    return tensor.defined() && tensor.numel() == 0
               ? at::empty(tensor.sizes(), at::TensorOptions(tensor.dtype()))
               : host_view(tensor);
  };
  if (argument.isTensor()) return checked(argument.toTensor());
  if (argument.isDevice()) return c10::Device(at::kCPU);
  if (!argument.isTensorList()) return argument;
  std::vector<at::Tensor> views;
  for (const at::Tensor& tensor : argument.toTensorVector()) views.push_back(checked(tensor));
  return views;
}

void launch(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  static const std::set<std::string> waits{"aten::_local_scalar_dense", "aten::nonzero",
                                           "aten::equal", "aten::masked_select"};
  TORCH_CHECK(counts.has_kernels, "no kernel image is available for execution on the device");
  const c10::FunctionSchema& schema = op.schema();
  count_one(waits.contains(schema.name()) ? counts.synchronisations : counts.launches);
  const std::vector<c10::IValue> given = torch::jit::pop(*stack, schema.arguments().size());
  std::vector<c10::IValue> viewed;
  std::optional<c10::Device> gpu;
  for (const c10::IValue& argument : given) viewed.push_back(on_host(argument, schema.name(), gpu));
  const c10::OptionalDeviceGuard on_gpu(gpu);
  count_one(counts.ops_by_gpu.at(current_gpu));
  std::vector<c10::IValue> results = viewed;
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &results);

  for (const c10::IValue& result : results) {
    const auto argument = std::ranges::find_if(viewed, [&](const c10::IValue& view) {
      return result.isTensor() && view.isTensor() && view.toTensor().defined() && view.is(result);
    });
    if (argument == viewed.end()) {
      stack->push_back(result.isTensor() ? adopt(result.toTensor()) : result);
      continue;
    }
    const at::Tensor& out = given[argument - viewed.begin()].toTensor();
    if (out.numel() == 0)
      host_view(resize_empty(out, result.toTensor().sizes())).copy_(result.toTensor());
    stack->emplace_back(out);
  }
}

void register_stand_in() {
  c10::impl::DeviceGuardImplRegistrar(kType, &guard);
  c10::register_privateuse1_backend("standin");
  c10::SetAllocator(kType, &gpu_memory);
  at::RegisterPrivateUse1HooksInterface(&hooks);
  static torch::Library any(torch::Library::IMPL, "_", c10::DispatchKey::PrivateUse1, __FILE__,
                            __LINE__);
  any.fallback(torch::CppFunction::makeFromBoxedFunction<&launch>());
  static torch::Library aten(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE__,
                             __LINE__);
  aten.impl("empty.memory_format", empty);
  aten.impl("empty_strided", empty_strided);
  aten.impl("resize_", resize_empty);
  aten.impl("_copy_from", copy_from);
  aten.impl("as_strided", at::native::as_strided_tensorimpl);
  aten.impl("unfold", at::native::unfold);
  aten.impl("view", at::native::view);
  aten.impl("_reshape_alias", at::native::_reshape_alias);
  // CUDA has kernels of its own for these, where other devices would get a loop or nothing.
  for (const char* op :
       {"_foreach_copy_", "convolution", "convolution_backward", "native_group_norm"})
    aten.impl(op, torch::CppFunction::makeFromBoxedFunction<&launch>());
  // Autograd counts the GPUs once, at its first backward pass.
  counts.gpus = StandIn::kMostGpus;
  at::ones({}).requires_grad_().mul(2).backward();
  counts.gpus = 1;
}

std::string real_gpu() {
  const char* name = std::getenv("STARLING_TEST_CARD");  // NOLINT(concurrency-mt-unsafe)
  return name == nullptr ? "" : name;
}

void skip_beside_a_real_gpu() {
  if (real_gpu().empty()) return;
  [] { GTEST_SKIP() << "it needs the stand-in, and STARLING_TEST_CARD names a real GPU"; }();
  // GoogleTest takes this exception as the end of a test whose result it has.
  throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, ""});
}

/// Before any test, since autograd counts the devices once, at its first backward pass.
struct Registration final : testing::Environment {
  void SetUp() override {
    if (real_gpu().empty()) register_stand_in();
  }
};
const testing::Environment* const kRegistration =
    testing::AddGlobalTestEnvironment(new Registration());

}  // namespace

StandIn& StandIn::counters() { return counts; }

Compute StandIn::as_a_gpu() {
  skip_beside_a_real_gpu();
  return torch_compute_on(kType);
}

std::pair<bool, bool> StandIn::tf32() {
  return {at::globalContext().allowTF32CuBLAS(), at::globalContext().allowTF32CuDNN()};
}

Compute StandIn::compute() {
  Compute compute = as_a_gpu();
  compute.resolve_device = [](const std::string&, int) { return c10::Device(kType, 0).str(); };
  return compute;
}

bool StandIn::refuses_mixing() {
  skip_beside_a_real_gpu();
  try {
    at::ones({2}, current_device()).add(at::ones({2}));
    return false;
  } catch (const c10::Error& error) {
    return std::string_view(error.what()).find("device") != std::string_view::npos;
  }
}

bool has_stand_ins() { return real_gpu().empty(); }

Compute gpu_under_test() {
  if (real_gpu().empty()) return StandIn::compute();
  Compute compute = torch_compute_on(c10::DeviceType::CUDA);
  compute.resolve_device = [gpu = compute.resolve_device(real_gpu(), 0)](const std::string&, int) {
    return gpu;
  };
  return compute;
}

}  // namespace starling
