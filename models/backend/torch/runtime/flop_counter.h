#pragma once

#include <ATen/core/ivalue.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <cstdint>

namespace starling {

/// Of one call, which are 0 unless it is among those that FlopCounter counts.
std::int64_t flops_of_call(const std::string& op, c10::ArrayRef<c10::IValue> arguments,
                           c10::ArrayRef<c10::IValue> results);

/// While it lives, it counts the multiply-adds of this thread's matrix products, convolutions,
/// attention and recurrence, twice each. It adds nothing to the time of other ops.
class FlopCounter {
 public:
  FlopCounter();

  /// The count since the last call.
  std::int64_t take();

 private:
  c10::impl::IncludeDispatchKeyGuard watching_;
  std::int64_t taken_;
};

}  // namespace starling
