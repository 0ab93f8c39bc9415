#pragma once

#include <span>

#include "experiments/config/plan/plan.h"

namespace starling {

/// What runtime.batch_memory means by auto where `free` bytes may be used: a quarter of what the
/// data leaves. It is rounded down to a power of two, since the size of a batch decides how its
/// sums round, and a few bytes more or less on the GPU should not change a result.
std::int64_t batch_memory_within(const Plan& plan, double free);

/// Throws an InputError if the plan asks for more pinned memory than there is room for.
void check_pinned_memory(const Plan& plan);

/// What runtime.memory means by auto, for runs that go side by side on a GPU with `free` bytes.
ComputeSettings::Memory place_for_idle_values(std::span<const Plan* const> plans, double free);

}  // namespace starling
