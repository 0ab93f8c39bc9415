#include "experiments/study/gpus_in_use.h"

#include "experiments/memory/estimates.h"
#include "sim/base/log.h"
#include "sim/dataflow/spill/spill_file.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

const Location& place_of_runtime_key(const Plan& plan, const char* key) {
  return plan.resolved.find("runtime")->find(key)->where;
}

void check_spill_folder(const Plan& plan) {
  try {
    if (plan.runtime.spill) SpillFile(*plan.runtime.spill).write("a trial");
  } catch (const std::runtime_error& error) {
    throw InputError(place_of_runtime_key(plan, "spill"), error.what());
  }
}

}  // namespace

void GpusInUse::place(Plan& plan) {
  RuntimeWishes& runtime = plan.runtime;
  try {
    runtime.gpus = gpus_for(wishes_.device.value_or(plan.compute.device));
  } catch (const InputError& error) {
    throw InputError(wishes_.device ? Location{"--device"} : place_of_runtime_key(plan, "device"),
                     error.what());
  }
  runtime.processes_here = team_->local_size();
  runtime.split_ranks = wishes_.split ? team_->size() * runtime.gpus_here() : 1;
  plan.compute.is_split = wishes_.split;
  plan.compute.device = runtime.gpus.front();
  plan.compute.batched = runtime.batch.value_or(plan.compute.device != "cpu");
  if (plan.compute.device != "cpu") check_pinned_memory(plan);
  plan.compute.batch_memory = batch_memory_for(plan);
  check_spill_folder(plan);
}

std::vector<std::string> GpusInUse::gpus_for(const std::string& wanted) const {
  // Shards that are started on one machine take its GPUs in turn, as ranks do.
  const int turn = (static_cast<int>(wishes_.shard) * team_->local_size()) + team_->local_rank();
  std::vector<std::string> gpus;
  if (wanted == "cuda:all") {
    gpus = compute_->all_gpus();
  } else {
    for (const std::string& name : split(wanted, ','))
      gpus.push_back(compute_->resolve_device(std::string(trimmed(name)), turn));
  }
  for (const std::string& gpu : gpus) {
    if (gpu != "cpu" && std::ranges::count(gpus, gpu) > 1)
      throw InputError(gpu + " is listed twice");
  }
  // A rank has one GPU.
  if (team_->size() > 1) return {gpus[turn % gpus.size()]};
  return gpus;
}

std::int64_t GpusInUse::batch_memory_for(const Plan& plan) {
  if (plan.runtime.batch_memory) return static_cast<std::int64_t>(*plan.runtime.batch_memory);
  // It changes the rounding, so it follows neither the machine's memory nor runtime.memory_limit.
  if (plan.compute.device == "cpu") return plan.compute.batch_memory;
  // All get the least, so that a run's batches do not depend on which GPU takes it.
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (const std::string& gpu : plan.runtime.gpus)
    least = std::min(least, batch_memory_on(gpu, plan));
  return least;
}

std::int64_t GpusInUse::batch_memory_on(const std::string& gpu, const Plan& plan) {
  // A GPU is measured once, so that a run's batches do not depend on the runs before it.
  const auto [free, is_first] = free_at_start_.try_emplace(gpu);
  if (is_first) free->second = compute_->free_memory(gpu);
  const std::int64_t bytes = batch_memory_within(plan, free->second);
  if (is_first) {
    log_info(text("{} has {} free, so runtime.batch_memory is {}{}", gpu, bytes_text(free->second),
                  plan.runtime.gpus.size() > 1 ? "at most " : "",
                  bytes_text(static_cast<double>(bytes))));
  }
  return bytes;
}

}  // namespace starling
