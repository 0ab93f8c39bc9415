#include "experiments/study.h"

#include <algorithm>
#include <boost/scope/defer.hpp>
#include <thread>
#include "experiments/cluster/rank_workers.h"
#include "experiments/memory/budget.h"
#include "experiments/memory/study_memory.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void log_result(const std::string& which, const RunResult& result, double wall_seconds) {
  if (result.status == Status::kDiverged) {
    log_warning(text("{}, diverged: {}. A lower train.lr may help", which, result.error));
  } else if (result.status == Status::kFailed) {
    log_error(text("{}, failed: {}", which, result.error));
  } else {
    const std::string score =
        result.main_score ? text("{} {:.4f}, ", result.main_score->first, result.main_score->second)
                          : "";
    log_info(text("{}: {}{} steps, in {:.1f} s", which, score, result.totals.steps, wall_seconds));
  }
}

}  // namespace

Study::Study(StudyOptions options, const Catalog& catalog, Compute compute,
             std::shared_ptr<Team> team)
    : options_(std::move(options)),
      compute_(std::move(compute)),
      team_(std::move(team)),
      dealer_(options_.split ? std::make_shared<Team>() : team_),
      plan_(options_, catalog, compute_, *team_),
      store_(options_, plan_),
      memory_(std::make_unique<StudyMemory>(compute_, [this] {
        if (has_controls_) interrupt();
      })) {
  const Stopwatch clock;
  within_memory([this] {
    plan_.check_runs(*memory_, [this](const Plan& plan) { store_.add(plan); });
    store_.settle();
    controls_.resize(plan_.groups_at_once);
    for (std::deque<RunControl>& controls : controls_) controls.resize(plan_.groups.most_runs());
    has_controls_ = true;
    memory_->share_among(plan_.sharers_of_limit);
  });
  if (options_.profile != nullptr) options_.profile->add("checking and loading", clock.seconds());
}

Study::~Study() = default;

void Study::within_memory(const std::function<void()>& step) {
  try {
    const Allocations refusable(Allocations::kRefusable);
    step();
  } catch (const std::bad_alloc& error) {
    if (!memory_is_full()) throw InputError({options_.config_path}, cause_of(error));
  } catch (const Interrupted&) {
    if (!memory_is_full()) throw;
  } catch (const std::exception&) {
    if (!memory_was_refused()) throw;  // A refused allocation can surface as any error.
  }
  if (memory_is_full()) throw InputError({options_.config_path}, memory_->refusal());
}

double Study::memory_needed() {
  double needed = 0;
  within_memory([&] {
    Plan neediest = plan(plan_.neediest_run);
    if (!options_.dry_run) memory_->rehearse(neediest, /*is_asked=*/true);
    needed = budget_memory(neediest, plan_.threads, options_.dry_run).likely_peak;
  });
  return needed;
}

void Study::interrupt() {
  for (std::deque<RunControl>& controls : controls_) {
    for (RunControl& control : controls) control.interrupt = true;
  }
}

std::pair<double, std::size_t> Study::progress() const {
  auto done = static_cast<double>(done_);
  for (const std::deque<RunControl>& controls : controls_) {
    for (const RunControl& control : controls) done += control.progress;
  }
  return {done, to_do_};
}

Transport::Silence Study::longest_silence() const {
  const std::scoped_lock lock(transport_mutex_);
  return transport_ != nullptr ? transport_->longest_silence() : Transport::Silence();
}

std::vector<std::size_t> Study::open_store() {
  const auto [groups, runs] = store_.open();
  to_do_ = runs.size();
  if (groups.size() < std::min<std::size_t>(runs.size(), dealer_->size())) {
    log_warning(
        text("{} runs go side by side in {} groups, so some of the {} ranks have no work; "
             "a lower runtime.side_by_side makes more groups",
             runs.size(), groups.size(), dealer_->size()));
  }
  return groups;
}

std::unique_ptr<Transport> Study::open_transport() {
  const RuntimeWishes runtime = plan(0).runtime;
  if (team_->size() == 1) return std::make_unique<Transport>(runtime.gpus_here());
  std::unique_ptr<Transport> transport =
      team_->open_transport(controls_.front().front().interrupt, to_seconds(runtime.rank_timeout));
  if (transport) return transport;
  throw InputError({"--split"},
                   "it needs MPI, and these tasks were started without; use mpirun, or srun with "
                   "--mpi=pmix");
}

std::optional<StoredStudy> Study::run() {
  try {
    std::optional<StoredStudy> study = options_.split ? run_split() : run_all();
    if (study || !memory_is_full()) return study;
  } catch (const Interrupted&) {
    if (!memory_is_full()) throw;
  }
  throw OutOfMemory(memory_->reason_to_stop());
}

std::optional<StoredStudy> Study::run_split() {
  RankWorkers workers(open_transport(), [this](std::size_t run, int rank) {
    Job job = job_for(run, rank);
    job.threads = std::max(plan_.threads / job.plan.runtime.gpus_here(), 1);
    return job;
  });
  if (!team_->leads()) {
    workers.wait_for_dismissal();
    return std::nullopt;
  }
  const auto use_transport = [this](Transport* transport) {
    const std::scoped_lock lock(transport_mutex_);
    transport_ = transport;
  };
  use_transport(&workers.transport());
  const boost::scope::defer_guard forget_transport([&] { use_transport(nullptr); });
  return run_all();
}

std::optional<StoredStudy> Study::run_all() {
  std::vector<std::size_t> groups;
  std::exception_ptr failure;
  // The team must begin and end whatever goes wrong here, or its other processes would wait for
  // ever.
  const auto attempt = [&](const auto& step) {
    try {
      if (!failure) step();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  dealer_->meet_at(out());
  if (dealer_->leads()) attempt([&] { groups = open_store(); });
  const bool has_begun = !failure;
  const std::size_t dealt = dealer_->begin(std::move(groups));
  attempt([&] { work_through(dealt); });
  dealer_->end();

  std::optional<StoredStudy> study;
  if (dealer_->leads() && has_begun) {
    const std::exception_ptr earlier = std::exchange(failure, nullptr);
    const Stopwatch clock;
    attempt([&] { study = store_.close(); });
    if (options_.profile != nullptr)
      options_.profile->add("writing tables and report", clock.seconds());
    if (earlier) failure = earlier;
  }
  if (failure) std::rethrow_exception(failure);
  return study;
}

void Study::work_through(std::size_t groups) {
  const auto workers = static_cast<int>(
      std::min(controls_.size(), (groups + dealer_->size() - 1) / dealer_->size()));
  CoreQuota cores(plan_.threads);
  std::vector<std::exception_ptr> failures(workers);
  const auto guarded = [&](int worker) {
    try {
      work(worker, workers, cores);
    } catch (const Interrupted&) {
      return;
    } catch (...) {
      failures[worker] = std::current_exception();
      interrupt();
    }
  };
  {
    std::vector<std::jthread> others;
    for (int worker = 1; worker < workers; ++worker) others.emplace_back(guarded, worker);
    if (workers > 0) guarded(0);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  if (controls_.front().front().interrupt) throw Interrupted();
}

Job Study::job_for(std::size_t run, std::size_t gpu) {
  Job job{.id = plan_.index.runs.at(run).id,
          .folder = store_.folder_of(run),
          .compute = options_.dry_run ? nullptr : &compute_};
  for (const std::string& warning : options_.warnings) job.notes->add(warning);
  const Notes::Scope scope(job.notes.get());
  job.plan = plan_.plan(run, {}, gpu);
  if (const std::vector<Node> further = further_outputs(job.folder, job.plan); !further.empty())
    job.plan = plan_.plan(run, further, gpu);
  job.run = run;
  return job;
}

void Study::work(int worker, int workers, CoreQuota& cores) {
  std::deque<RunControl>& controls = controls_[worker];
  while (!controls.front().interrupt) {
    const std::optional<Team::Turn> turn = dealer_->next();
    if (!turn) return;
    // The last runs get spare threads, which take up the cores that the others leave.
    const int share = (plan_.threads + workers - 1) / workers;
    const bool is_late = turn->left < static_cast<std::size_t>(workers) * dealer_->size();
    const Stopwatch clock;
    const std::vector<std::size_t> runs = store_.runs_to_do(turn->run);
    if (runs.empty()) continue;
    std::vector<Job> jobs;
    for (const std::size_t run : runs) {
      Job& job = jobs.emplace_back(job_for(run, worker));
      job.threads = is_late ? std::min(plan_.threads, 4 * share) : share;
      job.cores = workers > 1 ? &cores : nullptr;
      job.profile = options_.profile;
      job.runs_side_by_side = plan_.groups.runs_of(turn->run).size();
      job.shorter = store_.shorter_run(run);
      job.transport = transport_;
    }
    const std::vector<RunResult> results = run_side_by_side(std::move(jobs), controls);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      log_result(text("run {} of {}, {}", runs[i] + 1, plan_.index.runs.size(),
                      plan_.index.runs[runs[i]].id),
                 results[i], clock.seconds());
      controls[i].progress = 0;
      done_ += dealer_->size();
    }
  }
}

}  // namespace starling
