#include "experiments/cluster/split_attempt.h"

#include "experiments/cluster/machine.h"
#include "experiments/memory/budget.h"
#include "experiments/version.h"
#include "models/backend/common/pass_size.h"
#include "sim/base/log.h"
#include "sim/dataflow/distributed/split_executor.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Empty if the rank may take part.
std::string objection_to(const rank_protocol::Ready& rank, const rank_protocol::Ready& leader) {
  if (rank.fingerprint != leader.fingerprint)
    return text("rank {} has another config, or other input files, than rank 0", rank.rank);
  if (rank.program != leader.program)
    return text("rank {} runs {}, but rank 0 runs {}", rank.rank, rank.program, leader.program);
  if (rank.processor != leader.processor) {
    log_warning(
        text("the ranks have two kinds of CPU, {} and {}, so results may round differently "
             "on another number of ranks",
             leader.processor, rank.processor));
  }
  return "";
}

Work work_in(const rank_protocol::Ended& report) {
  Work work{.steps = report.steps,
            .passes = report.passes,
            .examples = report.examples,
            .padding = report.padding,
            .flops = report.flops,
            .unbatched = {report.unbatched.begin(), report.unbatched.end()}};
  for (const auto& [obstacle, flops] : report.untuned) work.untuned_flops[obstacle] = flops;
  return work;
}

}  // namespace

rank_protocol::Ready identity_of(const Job& job, int rank) {
  const ComputeSettings& compute = job.plan.compute;
  return {rank, job.plan.provenance.fingerprint,
          text("build {} ({}) on {}{}{}", starling_build(), job.compute->description,
               split(compute.device, ':').front(), compute.batched ? ", in batches" : "",
               compute.tuned_kernels ? "" : ", without tuned kernels"),
          processor_name()};
}

SplitSettings split_settings_for(const Job& job) {
  const Plan& plan = job.plan;
  SplitSettings settings{
      {plan.world.devices->count(), plan.world.federation.clients},
      [&plan](const Op& op) { return guess_seconds(op, plan.problem); },
      // Beside a block, a rank has the server's model and the sum.
      std::max<std::int64_t>(budget_memory(plan, job.threads, false).look_ahead_of_a_rank * 3 / 4,
                             1)};
  if (plan.compute.runs_in_windows()) {
    settings.window_bytes = plan.compute.batch_memory;
    settings.block_bytes = std::max(settings.block_bytes, plan.compute.batch_memory / 2);
  }
  return settings;
}

SplitAttempt::SplitAttempt(const Job& job)
    : job_(&job),
      transport_(job.transport),
      backend_(job.compute->make_backend(job.plan.problem, {.device = "cpu"})) {
  for (; working_ < transport_->ranks(); ++working_)
    transport_->send(working_,
                     rank_protocol::of(rank_protocol::Begin{job.run, job.profile != nullptr}));
  const std::string objection = hear_from_all_ranks();
  if (objection.empty()) return;
  end(nullptr);
  throw Abandoned(objection);
}

SplitAttempt::~SplitAttempt() {
  try {
    end(nullptr);
  } catch (const std::exception&) {
    return;  // A rank is lost, which is why the attempt is being given up.
  }
}

std::string SplitAttempt::hear_from_all_ranks() {
  std::string objection;
  const rank_protocol::Ready own = identity_of(*job_, 0);
  for (int heard = 0; heard < transport_->ranks(); ++heard) {
    RankMessage message = rank_protocol::next(*transport_, kLeader);
    const bool is_ready = rank_protocol::kind_of(message) == rank_protocol::Kind::kReady;
    if (!is_ready) --working_;
    if (objection.empty())
      objection = is_ready ? objection_to(rank_protocol::open<rank_protocol::Ready>(message), own)
                           : message.body;
  }
  return objection;
}

std::unique_ptr<Executor> SplitAttempt::make_executor(RunControl& control) {
  return make_split_executor(*transport_, *backend_, control, split_settings_for(*job_), moves_);
}

void SplitAttempt::end(WorkCounter* work) {
  for (int rank = 0; working_ > 0 && rank < transport_->ranks(); ++rank)
    transport_->send(rank, rank_protocol::plain(rank_protocol::Kind::kEnd));
  while (working_ > 0) {
    RankMessage message = rank_protocol::next(*transport_, kLeader);
    if (rank_protocol::kind_of(message) != rank_protocol::Kind::kEnded) continue;
    --working_;
    const auto report = rank_protocol::open<rank_protocol::Ended>(message);
    for (const std::string& warning : report.warnings) job_->notes->add(warning);
    if (work != nullptr) work->add(work_in(report));
    for (const auto& [name, seconds, count] : report.activities)
      job_->profile->add(name, seconds, count);
  }
}

std::vector<Forecast> predict(const Job& job, const OpHistory& history, double bits_per_second) {
  const SplitSettings settings = split_settings_for(job);
  std::vector<Forecast> forecasts;
  const auto add = [&](int ranks, std::initializer_list<int> cores_of_each) {
    for (const int cores : cores_of_each) {
      forecasts.push_back(
          forecast(history, {ranks, cores, bits_per_second}, settings.roles, settings.block_bytes));
    }
  };
  add(1, {1, 2, 4, 8, 16, 64});
  for (const int ranks : {2, 4, 16}) add(ranks, {1, 8});
  return forecasts;
}

}  // namespace starling
