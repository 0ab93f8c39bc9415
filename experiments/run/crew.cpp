#include "experiments/run/crew.h"

#include "experiments/config/memory.h"
#include "experiments/run/job_backend.h"
#include "experiments/run/split_attempt.h"
#include "sim/split/worker.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

letters::Ended report_of(const Work& work, const TimeProfile& times, const Notes& notes) {
  letters::Ended report{.steps = work.steps,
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

Crew::Crew(std::unique_ptr<Post> post, JobMaker make_job)
    : post_(std::move(post)), make_job_(std::move(make_job)) {
  for (int rank = 0; rank < post_->ranks(); ++rank) {
    if (post_->is_here(rank)) threads_.emplace_back([this, rank] { serve(rank); });
  }
}

Crew::~Crew() {
  for (int rank = 0; post_->is_here(0) && rank < post_->ranks(); ++rank)
    post_->send(rank, letters::plain(letters::Kind::kDismissal));
}

void Crew::wait_for_dismissal() {
  threads_.clear();
  letters::require_all_ranks(*post_);
}

void Crew::serve(int rank) {
  try {
    // Other letters are what is left of a run that has ended.
    while (true) {
      Letter letter = letters::next(*post_, rank);
      if (letters::kind_of(letter) == letters::Kind::kDismissal) return;
      if (letters::kind_of(letter) == letters::Kind::kBegin) serve_one_run(rank, letter);
    }
  } catch (const Abandoned&) {
    return;  // A rank is lost, which the process's main thread finds out too.
  }
}

void Crew::serve_one_run(int rank, Letter& beginning) {
  const auto begin = letters::open<letters::Begin>(beginning);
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
    post_->send(kLeader, letters::of(identity_of(job, rank)));
    const std::int64_t window =
        job.plan.compute.runs_in_windows() ? job.plan.compute.batch_memory : 0;
    work_for_leader(*post_, rank,
                    {backend.get(), job.threads,
                     budget_memory(job.plan, job.threads, false).look_ahead_of_a_rank + window,
                     timer_for(job.profile)});
  } catch (const std::exception& error) {
    cause = text("on rank {}, {}", rank, error.what());
  }
  post_->send(kLeader, letters::of(report_of(work->total(), times, notes), cause));
}

}  // namespace starling
