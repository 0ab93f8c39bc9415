#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "models/architecture.h"
#include "models/data/dataset.h"
#include "models/initial_weights.h"
#include "models/safetensors.h"
#include "sim/graph/op.h"

namespace starling {

/// What is learned, and from what. No part of it depends on the strategy.
struct Problem {
  std::shared_ptr<const Dataset> data;
  Architecture architecture;
  Init init = Init::kTorch;
  std::shared_ptr<const StoredWeights> stored;  ///< If set, used in place of `init`.
  std::uint64_t seed = 0;
  std::function<ExampleIds(DeviceId)> examples_of;
  std::optional<int> test_examples_per_label;
};

/// Where and how the arithmetic is done.
struct ComputeSettings {
  enum class Number : std::uint8_t { kFloat32, kFloat64, kFloat16, kBfloat16 };
  /// Where values are kept while no op needs them.
  enum class Memory : std::uint8_t { kAuto, kDevice, kPinned, kHost };

  std::string device = "auto";
  Number number = Number::kFloat32;
  int integer_bits = 32;  ///< Of stored labels and indices.
  Memory memory = Memory::kAuto;
  double resident_bytes = 0;   ///< What the devices' state takes, for Memory::kAuto to go by.
  bool batched = false;        ///< Independent ops of one shape run as one.
  bool tuned_kernels = true;   ///< False leaves everything to LibTorch, as on a GPU.
  bool pack_messages = false;  ///< True really encodes and decodes every payload.

  int number_bits() const {
    if (number == Number::kFloat64) return 64;
    return number == Number::kFloat32 ? 32 : 16;
  }
};

/// The data plane's way in. Only its implementation needs LibTorch.
struct Compute {
  /// The device that `wanted` stands for, such as "cpu". One that is absent is an InputError.
  /// Processes of one machine that leave the card open each take the next, by their `rank`.
  std::function<std::string(const std::string& wanted, int rank)> resolve_device;
  /// The problem must outlive the back end.
  std::function<std::unique_ptr<Backend>(const Problem&, const ComputeSettings&)> make_backend;
  std::string description;
  /// Lines about the cards that were found.
  std::function<std::vector<std::string>()> cards;
};

}  // namespace starling
