#include "models/torch/residence.h"

#include <ATen/ATen.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {

Residence::Residence(const Runtime& runtime, const ComputeSettings& settings)
    : device_(runtime.device()), mode_(settings.memory) {
  using enum ComputeSettings::Memory;
  if (device_.is_cpu() || !runtime.is_batched()) mode_ = kDevice;
  if (mode_ == kDevice) return;
  at::globalContext().lazyInitDevice(device_.type());
  if (mode_ == kAuto) {
    constexpr double kWorkingBytes =
        3.0 * (1U << 30U);  // A window of values, and a batch's temporaries.
    const auto free = static_cast<double>(
        c10::getDeviceAllocator(device_.type())->getMemoryInfo(device_.index()).first);
    mode_ = settings.resident_bytes + kWorkingBytes < free ? kDevice : kPinned;
    if (mode_ == kPinned)
      log_info(text("the card has {} free, so idle models stay in pinned host memory",
                    bytes_text(free)));
  }
  if (mode_ == kPinned)
    copies_ = c10::impl::VirtualGuardImpl(device_.type()).getStreamFromGlobalPool(device_, false);
}

void Residence::fetch(at::Tensor& tensor) {
  if (tensor.device() == device_ || device_.is_cpu()) return;
  const c10::impl::VirtualGuardImpl streams(device_.type());
  const c10::Stream work = streams.getStream(device_);
  const c10::OptionalStreamGuard guard(copies_);
  tensor = tensor.to(device_, tensor.scalar_type(), /*non_blocking=*/copies_.has_value());
  if (!copies_) return;
  streams.recordDataPtrOnStream(tensor.storage().data_ptr(),
                                work);  // Or its memory could be reused too early.
  fetching_ = true;
}

void Residence::join_fetches() {
  if (!std::exchange(fetching_, false)) return;
  c10::Event copied(device_.type());
  copied.record(*copies_);
  copied.block(c10::impl::VirtualGuardImpl(device_.type()).getStream(device_));
}

void Residence::park(at::Tensor& tensor) const {
  if (keeps_on_device() || tensor.is_cpu()) return;
  const bool pinned = copies_.has_value();
  tensor = at::empty(tensor.sizes(), at::TensorOptions(tensor.dtype()).pinned_memory(pinned))
               .copy_(tensor, /*non_blocking=*/pinned);
}

void Residence::wait_for_device() const {
  if (copies_) c10::impl::VirtualGuardImpl(device_.type()).getStream(device_).synchronize();
}

}  // namespace starling
