#include "experiments/cluster/rank_workers.h"

#include "experiments/cluster/split_attempt.h"
#include "experiments/memory/budget.h"
#include "experiments/run/job.h"
#include "sim/dataflow/distributed/split_executor.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

rank_protocol::Ended report_of(const Work& work, const TimeProfile& times, const Notes& notes) {
  rank_protocol::Ended report{.steps = work.steps,
                              .passes = work.passes,
                              .examples = work.examples,
                              .padding = work.padding,
                              .flops = work.flops,
                              .unbatched = {work.unbatched.begin(), work.unbatched.end()},
                              .warnings = notes.warnings()};
  for (const auto& [obstacle, flops] : work.untuned_flops)
    report.untuned.push_back({obstacle, flops});
  for (const auto& [name, spent] : times.activities())
    report.activities.push_back({name, spent.first, spent.second});
  return report;
}

}  // namespace

RankWorkers::RankWorkers(std::unique_ptr<Transport> transport, JobMaker make_job)
    : transport_(std::move(transport)), make_job_(std::move(make_job)) {
  for (int rank = 0; rank < transport_->ranks(); ++rank) {
    if (transport_->is_here(rank)) threads_.emplace_back([this, rank] { serve(rank); });
  }
}

RankWorkers::~RankWorkers() {
  for (int rank = 0; transport_->is_here(0) && rank < transport_->ranks(); ++rank)
    transport_->send(rank, rank_protocol::plain(rank_protocol::Kind::kDismissal));
}

void RankWorkers::wait_for_dismissal() {
  threads_.clear();
  rank_protocol::require_all_ranks(*transport_);
}

void RankWorkers::serve(int rank) {
  try {
    // Other messages are what is left of a run that has ended.
    while (true) {
      RankMessage message = rank_protocol::next(*transport_, rank);
      if (rank_protocol::kind_of(message) == rank_protocol::Kind::kDismissal) return;
      if (rank_protocol::kind_of(message) == rank_protocol::Kind::kBegin)
        serve_one_run(rank, message);
    }
  } catch (const Abandoned&) {
    return;  // A rank is lost, which the process's main thread finds out too.
  }
}

void RankWorkers::serve_one_run(int rank, RankMessage& beginning) {
  const auto begin = rank_protocol::open<rank_protocol::Begin>(beginning);
  TimeProfile times;
  const auto work = std::make_shared<WorkCounter>();
  Notes notes;
  const Notes::Scope scope(&notes);
  std::string cause;
  try {
    Job job = make_job_(begin.run, rank);
    job.profile = begin.is_profiled ? &times : nullptr;
    place_idle_values({&job, 1});
    const auto backend = make_backend_for(job, begin.is_profiled ? work : nullptr);
    transport_->send(kLeader, rank_protocol::of(identity_of(job, rank)));
    const std::int64_t window =
        job.plan.compute.runs_in_windows() ? job.plan.compute.batch_memory : 0;
    work_for_leader(*transport_, rank,
                    {backend.get(), job.threads,
                     budget_memory(job.plan, job.threads, false).look_ahead_of_a_rank + window,
                     timer_for(job.profile)});
  } catch (const std::exception& error) {
    cause = text("on rank {}, {}", rank, error.what());
  }
  transport_->send(kLeader, rank_protocol::of(report_of(work->total(), times, notes), cause));
}

}  // namespace starling
