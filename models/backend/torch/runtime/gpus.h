#pragma once

#include <c10/core/DeviceType.h>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>
#include "models/spec/problem.h"

namespace starling {

/// The accelerators of one type on this machine. See Compute for what each call gives.
class Gpus {
 public:
  explicit Gpus(c10::DeviceType type) : type_(type) {}

  std::string resolve(const std::string& wanted, int rank);
  std::vector<std::string> usable();
  std::vector<std::string> describe();
  static double free_memory(const std::string& device);

 private:
  int count() const;
  std::string name(std::int64_t gpu) const;
  std::string why_there_are_none() const;
  /// Runs a kernel on the GPU, and gives the cause if that fails. A GPU is tried once, and only
  /// when it is wanted, since trying it takes some of its memory.
  const std::optional<std::string>& fault(std::int64_t gpu);

  c10::DeviceType type_;
  std::mutex mutex_;
  std::map<std::int64_t, std::optional<std::string>> faults_;
};

/// As torch_compute(), with GPUs of this type in place of CUDA's.
Compute torch_compute_on(c10::DeviceType gpu_type);

}  // namespace starling
