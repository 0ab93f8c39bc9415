#pragma once

#include <span>

#include "experiments/config/plan/plan.h"
#include "models/spec/problem.h"

namespace starling {

/// About how many bytes an op works in, beside its inputs and outputs, as one of `together` that
/// are computed in a batch.
double working_bytes(const Op& op, const Problem& problem, const ComputeSettings& settings,
                     std::int64_t together);

/// Finds what a run holds at its peak by playing it, or its first part, on the executor that it
/// will use, with values that have a size and no numbers. `control` can interrupt that.
MemoryUse rehearse_memory(const Plan& plan, const Compute& compute, RunControl& control);

/// What runtime.batch_memory means by auto where `free` bytes may be used: a quarter of what the
/// data leaves. It is rounded down to a power of two, since the size of a batch decides how its
/// sums round, and a few bytes more or less on the GPU should not change a result.
std::int64_t batch_memory_within(const Plan& plan, double free);

/// Throws an InputError if the plan asks for more pinned memory than there is room for.
void check_pinned_memory(const Plan& plan);

/// What runtime.memory means by auto, for runs that go side by side on a GPU with `free` bytes.
ComputeSettings::Memory place_for_idle_values(std::span<const Plan* const> plans, double free);

}  // namespace starling
