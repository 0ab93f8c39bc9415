#pragma once

#include <c10/core/Stream.h>
#include <optional>
#include "models/backend/torch/runtime/runtime.h"

namespace starling {

/// Moves idle values between the device and the host, as runtime.memory says.
class Residence {
 public:
  Residence(const Runtime& runtime, ComputeSettings::Memory mode);

  bool keeps_on_device() const { return mode_ == ComputeSettings::Memory::kDevice; }
  /// From pinned memory this runs on a second stream, beside the device's work.
  void fetch(at::Tensor& tensor);
  /// Makes later work on the device wait for what was fetched.
  void join_fetches();
  /// The copy is whole after the next wait for the device.
  void park(at::Tensor& tensor) const;
  void wait_for_device() const;

 private:
  at::Device device_;
  ComputeSettings::Memory mode_;
  std::optional<c10::Stream> copies_;
  bool fetching_ = false;
};

}  // namespace starling
