#pragma once

#include <array>
#include <cstdint>
#include "models/spec/problem.h"

namespace starling {

/// A LibTorch device that is not the CPU, though it computes there. As CUDA does, it refuses an op
/// whose tensors are on different devices, and it counts what would cost time on a real GPU.
struct StandIn {
  static constexpr int kMostGpus = 3;

  std::int64_t launches = 0;
  std::int64_t copies = 0;  ///< To or from the host.
  std::int64_t synchronisations = 0;
  std::int64_t second_stream_copies = 0;
  std::int64_t bytes_from_host = 0;
  std::int64_t bytes_to_host = 0;
  std::int64_t bytes = 0;  ///< Held now.
  /// Freed, but kept as CUDA's caching allocator does, so that the driver counts them as taken.
  std::int64_t cached_bytes = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t capacity = std::int64_t{64} << 30U;
  bool has_kernels = true;  ///< False is a GPU too old for this LibTorch.
  std::int8_t gpus = 1;     ///< They share the counts above, and the memory.
  std::array<std::int64_t, kMostGpus> ops_by_gpu{};

  static StandIn& counters();
  /// As torch_compute(), but every device name means this one.
  static Compute compute();
  /// As torch_compute(), with stand-ins as the machine's GPUs.
  static Compute as_a_gpu();
  /// Whether LibTorch allows TF32 in matrix products, and in convolutions.
  static std::pair<bool, bool> tf32();
  /// Whether adding a CPU vector to one of its own fails.
  static bool refuses_mixing();
};

/// While it lives, the machine has so many stand-ins.
class SeveralStandIns {
 public:
  explicit SeveralStandIns(std::int8_t gpus) { StandIn::counters().gpus = gpus; }
  ~SeveralStandIns() { StandIn::counters().gpus = 1; }
  SeveralStandIns(const SeveralStandIns&) = delete;
  SeveralStandIns& operator=(const SeveralStandIns&) = delete;
};

/// False beside a real GPU.
bool has_stand_ins();

/// The stand-in, or the real GPU that STARLING_TEST_CARD names, such as cuda:0. LibTorch takes
/// only one kind of accelerator in a process, so tests that need the stand-in then skip.
Compute gpu_under_test();

}  // namespace starling
