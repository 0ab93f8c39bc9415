#include "models/backend/torch/runtime/residence.h"

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

namespace starling {

Residence::Residence(const Runtime& runtime, ComputeSettings::Memory mode)
    : device_(runtime.device()), mode_(mode) {
  using enum ComputeSettings::Memory;
  if (device_.is_cpu() || mode_ == kAuto) mode_ = kDevice;
  if (mode_ != kPinned) return;
  at::globalContext().lazyInitDevice(device_.type());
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
