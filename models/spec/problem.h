#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "models/data/dataset.h"
#include "models/spec/architecture.h"
#include "models/spec/initial_weights.h"
#include "models/spec/safetensors.h"
#include "models/spec/work_counter.h"
#include "sim/dataflow/op.h"

namespace starling {

/// What is learned, and from what. No part of it depends on the strategy.
struct Problem {
  std::shared_ptr<const Dataset> data;
  Architecture architecture;
  Init init = Init::kTorch;
  std::shared_ptr<const StoredWeights> stored;  ///< If set, used in place of `init`.
  std::uint64_t seed = 0;
  std::function<ExampleIds(DeviceId)> examples_of;
  std::function<ExampleIds(DeviceId)> local_test_of;  ///< See data.local_test.
  /// At most one of these is set. Each cuts every test down to a seeded sample.
  std::optional<int> test_examples_per_label;
  std::optional<int> test_examples;
};

/// The vector that a device of this size starts from.
std::vector<double> starting_weights(const Problem& problem, int size);

/// Where and how the arithmetic is done.
struct ComputeSettings {
  enum class Number : std::uint8_t { kFloat32, kFloat64, kFloat16, kBfloat16 };
  /// Where values are kept while no op needs them.
  enum class Memory : std::uint8_t { kAuto, kDevice, kPinned, kHost };

  std::string device = "auto";
  Number number = Number::kFloat32;
  int integer_bits = 32;          ///< Of stored labels and indices.
  Memory memory = Memory::kAuto;  ///< A back end takes kAuto to mean kDevice.
  bool batched = false;           ///< Independent ops of one kind run as one.
  bool is_split = false;          ///< The run's values are spread over ranks.
  /// The bytes that one batch may work in, and that the values of one window of ops may take.
  std::int64_t batch_memory = std::int64_t{4} << 30U;
  bool tf32 = false;                  ///< A GPU may multiply float32 numbers with 10-bit fractions.
  bool tuned_kernels = true;          ///< False leaves everything to LibTorch, as on a GPU.
  bool pack_messages = false;         ///< True really encodes and decodes every payload.
  std::shared_ptr<WorkCounter> work;  ///< If set, it hears of every training pass.
  /// If it is set and turns true, long ops fail between their steps. The run must be interrupted
  /// too.
  const std::atomic<bool>* gives_up = nullptr;

  /// Whether ops wait to run a window at a time. On a GPU they do even if each then runs alone,
  /// so that the host never waits for a single op.
  bool runs_in_windows() const { return batched || device != "cpu"; }
  int number_bits() const {
    if (number == Number::kFloat64) return 64;
    return number == Number::kFloat32 ? 32 : 16;
  }
};

/// The data plane's way in. Only its implementation needs LibTorch.
struct Compute {
  /// The device that `wanted` stands for, such as "cpu". One that is absent is an InputError.
  /// Processes of one machine that leave the GPU open each take the next, by their `rank`.
  std::function<std::string(const std::string& wanted, int rank)> resolve_device;
  /// The problem must outlive the back end.
  std::function<std::unique_ptr<Backend>(const Problem&, const ComputeSettings&)> make_backend;
  std::string description;
  /// Lines about the GPUs that were found.
  std::function<std::vector<std::string>()> gpus;
  /// The bytes of a GPU that this process could still take, those that it has cached included.
  std::function<double(const std::string& device)> free_memory;
  /// Every GPU that works. If there is none, that is an InputError.
  std::function<std::vector<std::string>()> all_gpus;
};

}  // namespace starling
