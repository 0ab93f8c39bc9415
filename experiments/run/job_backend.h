#pragma once

#include "experiments/run/job.h"
#include "experiments/run/profile.h"

namespace starling {

/// Settles runtime.memory for jobs that share a GPU, if it is auto.
void place_idle_values(std::span<Job> jobs);

/// It spills if the plan says so, and heeds the job's cores and profile. `work` may be null.
std::unique_ptr<MeteredBackend> make_backend_for(const Job& job, std::shared_ptr<WorkCounter> work);

}  // namespace starling
