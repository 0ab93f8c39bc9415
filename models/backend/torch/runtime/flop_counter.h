#pragma once

#include <cstdint>

namespace starling {

/// While it lives, it counts the multiply-adds of this thread's matrix products and convolutions,
/// twice each.
class FlopCounter {
 public:
  FlopCounter();
  ~FlopCounter();
  FlopCounter(const FlopCounter&) = delete;
  FlopCounter& operator=(const FlopCounter&) = delete;

  /// The count since the last call.
  std::int64_t take();

 private:
  std::uint64_t handle_;
  std::int64_t taken_;
};

}  // namespace starling
