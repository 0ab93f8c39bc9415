#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "models/architecture.h"
#include "models/data/dataset.h"
#include "models/initial_weights.h"
#include "sim/graph/op.h"

namespace starling {

/// What is learned, and from what. No part of it depends on the strategy.
struct Problem {
  std::shared_ptr<const Dataset> data;
  Architecture architecture;
  Init init = Init::kTorch;
  std::uint64_t seed = 0;
  std::function<ExampleIds(DeviceId)> examples_of;
  std::optional<int> test_examples_per_label;
};

/// Where and how the arithmetic is done.
struct ComputeSettings {
  std::string device = "auto";
  int number_bits = 32;
  bool tuned_kernels = true;   ///< False leaves everything to LibTorch, as on a GPU.
  bool pack_messages = false;  ///< True really encodes and decodes every payload.
};

/// The data plane's way in. Only its implementation needs LibTorch.
struct Compute {
  /// The device that `wanted` stands for, such as "cpu". One that is absent is an InputError.
  std::function<std::string(const std::string& wanted)> resolve_device;
  /// The problem must outlive the back end.
  std::function<std::unique_ptr<Backend>(const Problem&, const ComputeSettings&)> make_backend;
  std::string description;
};

}  // namespace starling
