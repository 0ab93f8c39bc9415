#include "experiments/run/job_backend.h"

#include "experiments/memory/budget.h"
#include "experiments/memory/estimates.h"
#include "sim/dataflow/spill/spilling_backend.h"

namespace starling {

void place_idle_values(std::span<Job> jobs) {
  const Compute* compute = jobs.front().compute;
  const ComputeSettings& settings = jobs.front().plan.compute;
  if (compute == nullptr || settings.device == "cpu" ||
      settings.memory != ComputeSettings::Memory::kAuto)
    return;
  std::vector<const Plan*> plans;
  for (const Job& job : jobs) plans.push_back(&job.plan);
  const auto place = place_for_idle_values(plans, compute->free_memory(settings.device));
  for (Job& job : jobs) job.plan.compute.memory = place;
}

std::unique_ptr<MeteredBackend> make_backend_for(const Job& job,
                                                 std::shared_ptr<WorkCounter> work) {
  ComputeSettings settings = job.plan.compute;
  settings.work = std::move(work);
  std::unique_ptr<Backend> backend = job.compute->make_backend(job.plan.problem, settings);
  if (const std::optional<std::string>& folder = job.plan.runtime.spill) {
    backend = make_spilling_backend(std::move(backend), *folder,
                                    budget_memory(job.plan, job.threads, false).kept_from_spilling /
                                        static_cast<std::int64_t>(job.runs_side_by_side));
  }
  return std::make_unique<MeteredBackend>(std::move(backend), job.cores, job.profile);
}

}  // namespace starling
