#pragma once

#include <array>
#include <cstdint>
#include "models/problem.h"

namespace starling {

/// A LibTorch device that is not the CPU, though it computes there. As CUDA does, it refuses an op
/// whose tensors are on different devices, and it counts what would cost time on a real card.
struct StandIn {
  static constexpr int kMostCards = 3;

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
  bool has_kernels = true;  ///< False is a card too old for this LibTorch.
  std::int8_t cards = 1;    ///< They share the counts above, and the memory.
  std::array<std::int64_t, kMostCards> ops_by_card{};

  static StandIn& counters();
  /// As torch_compute(), but every device name means this one.
  static Compute compute();
  /// As torch_compute(), with stand-ins as the machine's cards.
  static Compute as_a_card();
  /// Whether LibTorch allows TF32 in matrix products, and in convolutions.
  static std::pair<bool, bool> tf32();
  /// Whether adding a CPU vector to one of its own fails.
  static bool refuses_mixing();
};

/// While it lives, the machine has so many stand-ins.
class SeveralStandIns {
 public:
  explicit SeveralStandIns(std::int8_t cards) { StandIn::counters().cards = cards; }
  ~SeveralStandIns() { StandIn::counters().cards = 1; }
  SeveralStandIns(const SeveralStandIns&) = delete;
  SeveralStandIns& operator=(const SeveralStandIns&) = delete;
};

/// False beside a real card.
bool has_stand_ins();

/// The stand-in, or the real card that STARLING_TEST_CARD names, such as cuda:0. LibTorch takes
/// only one kind of accelerator in a process, so tests that need the stand-in then skip.
Compute card_under_test();

}  // namespace starling
