#include "experiments/run/side_by_side.h"

#include <algorithm>
#include <cmath>
#include <thread>
#include "experiments/memory/budget.h"
#include "experiments/run/job.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// All that a batch takes from the back end of its first op, and so must be alike in all its runs.
std::string likeness_of(const Plan& plan) {
  Node data = *plan.resolved.find("data");
  data.erase("partition");
  Node model = *plan.resolved.find("model");
  // Frozen tensors are the back end's too. They come from the initial weights, which the seed may
  // draw.
  const bool draws_frozen_tensors =
      model.find("freeze") != nullptr && model.find("path") == nullptr;
  if (!plan.problem.architecture.at(1).module_state) model.erase("init");
  model.erase("pretrain");
  model.set("shared", Node::string(plan.problem.architecture.shared_digest()));
  return text("{} {} {} {} {} {} {}", name_of(plan.problem.data->task),
              draws_frozen_tensors ? plan.problem.seed : 0, to_flow_yaml(data), to_flow_yaml(model),
              to_flow_yaml(*plan.resolved.find("runtime")),
              plan.problem.test_examples_per_label.value_or(-1),
              plan.problem.test_examples.value_or(-1));
}

/// On the CPU, runs are faster on a core each.
std::size_t most_side_by_side(const Plan& plan) {
  constexpr int kOnAGpu = 16;
  if (!plan.compute.batched || plan.compute.is_split) return 1;
  return plan.runtime.side_by_side.value_or(plan.compute.device == "cpu" ? 1 : kOnAGpu);
}

std::vector<RunResult> run_in_lockstep(std::vector<Job> jobs,
                                       const std::vector<RunControl*>& controls) {
  if (jobs.front().transport == nullptr) place_idle_values(jobs);
  Lockstep lockstep(jobs.size(), timer_for(jobs.front().profile));
  std::vector<RunResult> results(jobs.size());
  std::vector<std::exception_ptr> failures(jobs.size());
  std::atomic<bool> was_interrupted = false;
  const auto run = [&](std::size_t number) {
    try {
      Lockstep::Seat seat(lockstep, number);
      results[number] = run_job(jobs[number], *controls[number], seat);
    } catch (const Interrupted&) {
      was_interrupted = true;
    } catch (...) {
      failures[number] = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> others;
    for (std::size_t number = 1; number < jobs.size(); ++number) others.emplace_back(run, number);
    run(0);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  if (was_interrupted) throw Interrupted();
  return results;
}

}  // namespace

void RunGroups::add(std::size_t run, const Plan& plan, bool dry_run) {
  const std::size_t most = dry_run ? 1 : most_side_by_side(plan);
  if (most == 1) {
    groups_.push_back({{run}});
    return;
  }
  // Which runs share batches changes the rounding, so no limit and no measurement may decide it.
  Plan unlimited = plan;
  unlimited.runtime.memory_limit.reset();
  unlimited.runtime.rehearsed.reset();
  const MemoryBudget memory = estimate_memory(unlimited, 1, false);
  const double own = memory.needed - memory.shared;
  const auto has_room = [&](const Group& group) {
    return group.runs.size() < most && group.needed + own <= memory.limit &&
           group.resident + memory.resident <= static_cast<double>(plan.compute.batch_memory);
  };
  const auto [newest, is_first] = newest_by_likeness_.try_emplace(likeness_of(plan));
  if (is_first || !has_room(groups_[newest->second])) {
    newest->second = groups_.size();
    groups_.push_back({.needed = memory.shared});
  }
  Group& group = groups_[newest->second];
  group.runs.push_back(run);
  group.needed += own;
  group.resident += memory.resident;
  const double limit = plan.runtime.memory_limit.value_or(INFINITY);
  if (group.runs.size() == 1 || group.needed <= limit || plan.runtime.spill) return;
  throw InputError(
      plan.resolved.find("runtime")->find("memory_limit")->where,
      text("{} runs side by side need about {} of memory, but runtime.memory_limit is "
           "{}; set runtime.side_by_side to {}",
           group.runs.size(), bytes_text(group.needed), bytes_text(limit), group.runs.size() - 1));
}

std::size_t RunGroups::most_runs() const {
  std::size_t most = 1;
  for (const Group& group : groups_) most = std::max(most, group.runs.size());
  return most;
}

double RunGroups::memory_needed() const {
  return groups_.empty() ? 0 : std::ranges::max(groups_, {}, &Group::needed).needed;
}

std::vector<RunResult> run_side_by_side(std::vector<Job> jobs, std::deque<RunControl>& controls) {
  std::vector<RunControl*> own;
  for (std::size_t number = 0; number < jobs.size(); ++number) own.push_back(&controls.at(number));
  std::vector<RunResult> results = run_in_lockstep(jobs, own);
  for (std::size_t number = 0; jobs.size() > 1 && number < jobs.size(); ++number) {
    if (results[number].status != Status::kFailed) continue;
    const Notes::Scope scope(jobs[number].notes.get());
    log_warning(text("{} failed beside other runs, so it is tried alone", jobs[number].id));
    jobs[number].runs_side_by_side = 1;
    results[number] = run_in_lockstep({jobs[number]}, {own[number]}).front();
  }
  return results;
}

}  // namespace starling
