#include "experiments/study.h"

#include <algorithm>
#include <boost/scope/defer.hpp>
#include <thread>
#include "experiments/config/fingerprint.h"
#include "experiments/config/idle_keys.h"
#include "experiments/config/memory.h"
#include "experiments/config/yaml_reader.h"
#include "experiments/import/swarm_config.h"
#include "experiments/machine.h"
#include "experiments/memory/study_memory.h"
#include "experiments/output/columns.h"
#include "experiments/output/likeness.h"
#include "experiments/report/report.h"
#include "experiments/report/results.h"
#include "experiments/run/crew.h"
#include "sim/log.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// A user's name as one harmless path component.
std::string folder_name(const std::string& name) {
  std::string safe = name.substr(0, 100);
  const auto harmful = [](unsigned char letter) {
    return letter < ' ' ||
           std::string_view("/\\<>:\"|?*").find(static_cast<char>(letter)) != std::string::npos;
  };
  std::ranges::replace_if(safe, harmful, '_');
  if (safe.empty() || safe.front() == '.') safe.insert(0, "_");
  return safe;
}

std::string default_folder(const std::string& name, const StudyOptions& options) {
  std::string first = "results/" + folder_name(name);
  if (options.shard)
    return text("{}/shard-{}-of-{}", first, options.shard->index, options.shard->count);
  if (!options.numbers_folders || options.force) return first;
  const auto numbered = [&](int number) {
    return number < 2 ? first : text("{}-{}", first, number);
  };
  int free = 1;
  while (std::filesystem::exists(numbered(free))) ++free;
  return numbered(options.resume ? free - 1 : free);
}

std::string cell_text(const Node& value, const Catalog& catalog) {
  if (value.is_null()) return "";
  if (!value.is_scalar() || (!value.is_string && parse_number(value.text)))
    return to_flow_yaml(value);
  const bool names_strategy =
      value.key.ends_with("strategy") || value.key.ends_with("strategy.name");
  const Description* strategy = names_strategy ? catalog.strategies.find(value.text) : nullptr;
  return strategy != nullptr ? strategy->name : value.text;
}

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

StudyIndex::Run listed_run(const std::string& id, int use, const std::vector<Node>& swept,
                           const Catalog& catalog) {
  StudyIndex::Run run{slug(use == 1 ? id : text("{}-{}", id, use))};
  for (const Node& value : swept) run.swept_values.push_back(cell_text(value, catalog));
  return run;
}

double bytes_for_batches(const Plan& plan, bool dry_run) {
  const bool are_in_memory = plan.compute.batched && !dry_run && plan.compute.device == "cpu";
  return are_in_memory ? static_cast<double>(plan.compute.batch_memory) : 0;
}

}  // namespace

Node read_config(const std::string& path, const Catalog& catalog) {
  Node config = read_yaml_file(path);
  if (!is_swarm_config(config)) return config;
  Imported imported = import_swarm_config(config, catalog);
  for (const std::string& note : imported.notes) log_warning(note);
  return std::move(imported.config);
}

Study::Study(StudyOptions options, const Catalog& catalog, Compute compute,
             std::shared_ptr<Team> team)
    : options_(std::move(options)),
      catalog_(&catalog),
      compute_(std::move(compute)),
      team_(std::move(team)),
      dealer_(options_.split ? std::make_shared<Team>() : team_),
      cards_(compute_, *team_,
             {options_.device, options_.shard ? options_.shard->index : 0, options_.split}),
      sweep_(read_own_config(), options_.assignments),
      planner_(catalog, Planner::IfIdle::kSetAside),
      memory_(std::make_unique<StudyMemory>(compute_, [this] {
        if (has_controls_) interrupt();
      })) {
  within_memory([this] { check_runs(); });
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
    Plan neediest = plan(neediest_run_);
    if (!options_.dry_run) memory_->rehearse(neediest, /*is_asked=*/true);
    needed = budget_memory(neediest, threads_, options_.dry_run).likely_peak;
  });
  return needed;
}

void Study::check_runs() {
  const Stopwatch clock;
  const auto [shard, shards] = options_.shard.value_or(StudyOptions::Shard());
  std::map<std::string, int> uses;
  SharedKeys shared_keys;
  double for_batches = 0;
  int cards = 1;
  int sharers = team_->local_size();
  RoundsCheck rounds;
  if (!options_.config) inputs_.insert(options_.config_path);
  for (std::size_t index = 0; index < sweep_.size(); ++index) {
    Plan checked = plan(index);
    shared_keys.add(checked);
    if (options_.dry_run) check_dry_run(checked);
    check_score_names(checked);
    rounds.add(joined(checked.world.strategy_names, " + "), checked.world.kind_of_round(),
               sweep_.config(index));
    for (const auto& [path, hash] : checked.provenance.inputs) inputs_.insert(path);
    writes_contacts_ = writes_contacts_ || checked.output.contacts;
    if (index == 0) {
      index_ = {checked.name, sweep_.keys(), checked.output.target};
      out_ = options_.out.value_or(default_folder(index_.name, options_));
      if (options_.resume) resumption_.emplace(out_);
    }
    if (resumption_) resumption_->add(checked);
    threads_ = std::max(threads_, options_.threads.value_or(checked.runtime.threads.value_or(
                                      cores_for_one_of(team_->local_size()))));
    uses_gpu_ = uses_gpu_ || (!options_.dry_run && checked.compute.device != "cpu");
    cards = std::max(cards, checked.runtime.cards_here());
    if (!options_.dry_run) memory_->rehearse(checked, /*is_asked=*/false);
    const double needed = budget_memory(checked, threads_, options_.dry_run).needed;
    if (needed > memory_needed_) neediest_run_ = index;
    memory_needed_ = std::max(memory_needed_, needed);
    sharers = std::min(sharers, sharers_of_memory(checked));
    for_batches = std::max(for_batches, bytes_for_batches(checked, options_.dry_run));
    contents_.push_back(contents_of(checked, options_.dry_run));

    const std::string id = run_id(checked, checked.provenance.fingerprint);
    const int use = ++uses[id];  // Runs may differ only in what cannot change their results.
    index_.runs.push_back(listed_run(id, use, sweep_.values(index), *catalog_));
    if (index % shards != shard % shards) continue;
    own_.push_back(index);
    groups_.add(index, checked, options_.dry_run);
  }
  shared_keys.require_each_to_act();
  if (resumption_) resumption_->settle(index_);
  const double memory =
      plan(0).runtime.memory_limit.value_or(machine_memory()) / team_->local_size();
  const double of_a_group = std::max(memory_needed_, groups_.memory_needed()) + for_batches;
  const double most_at_once = options_.split ? 1 : (uses_gpu_ ? cards : threads_);
  controls_.resize(
      static_cast<std::size_t>(std::clamp(memory / (1.5 * of_a_group), 1.0, most_at_once)));
  for (std::deque<RunControl>& controls : controls_) controls.resize(groups_.most_runs());
  has_controls_ = true;
  memory_->share_among(sharers);
  if (options_.profile != nullptr) options_.profile->add("checking and loading", clock.seconds());
}

Node Study::read_own_config() {
  if (options_.config) return *options_.config;
  Notes notes;
  const Notes::Scope scope(&notes);
  Node config = read_config(options_.config_path, *catalog_);
  std::ranges::move(notes.warnings(), std::back_inserter(options_.warnings));
  return config;
}

Plan Study::plan_with(std::size_t index, const std::vector<Node>& outputs) {
  const std::scoped_lock lock(planning_);
  try {
    Node config = sweep_.config(index);
    for (const Node& value : outputs) set_dotted(config, "output." + value.key, value);
    if (!has_controls_) memory_->heed(config);
    Plan plan = planner_.plan(config);
    if (!options_.dry_run) cards_.place(plan);
    memory_->recall(plan);
    return plan;
  } catch (const InputError& error) {
    if (sweep_.size() == 1) throw;
    Node swept = Node::map();
    swept.items = sweep_.values(index);
    throw InputError(text("{}\n  in the sweep's run with {}", error.what(), to_flow_yaml(swept)));
  }
}

void Study::check_dry_run(const Plan& plan) {
  if (!plan.stop.scores.empty()) {
    const std::string& metric = plan.stop.scores.begin()->first;
    throw InputError(plan.resolved.find("stop")->find(metric)->where,
                     text("a dry run has no {0} to stop at; add --set stop.{0}=null", metric));
  }
  for (DeviceId id = 0; id < plan.world.devices->count(); ++id) {
    if (!plan.world.devices->reads_values(id)) continue;
    const Chosen<Strategy>& strategy = plan.world.devices->strategy(id);
    const std::string& name = plan.world.devices->choices(id).selection.reads_values
                                  ? strategy.settings.node("selection").find("name")->text
                                  : strategy.name();
    throw InputError({"--dry-run"}, name + " reacts to what it learns, so it cannot run dry");
  }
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

Post::Silence Study::longest_silence() const {
  const std::scoped_lock lock(post_mutex_);
  return post_ != nullptr ? post_->longest_silence() : Post::Silence();
}

std::vector<std::size_t> Study::runs_to_do(std::size_t group) const {
  std::vector<std::size_t> runs = groups_.runs_of(group);
  std::erase_if(runs, [&](std::size_t index) {
    return is_done(out_ + "/" + run_folder(index_.runs[index].id), contents_[index]);
  });
  return runs;
}

FolderUse Study::folder_use() const {
  // A stored run may bring a table of contacts that the config no longer asks for.
  const bool has_contacts =
      writes_contacts_ ||
      (options_.resume && std::ranges::any_of(index_.runs, [&](const StudyIndex::Run& run) {
         return std::filesystem::exists(out_ + "/" + run_folder(run.id) + "/contacts.csv");
       }));
  return {study_files(has_contacts, options_.report), inputs_};
}

std::vector<std::size_t> Study::prepare_folder(OutputFolder& folder) {
  if (resumption_) {
    if (options_.dry_run) resumption_->check_dry_run();
    set_aside_other_revision(folder, study_files(true, true));
    resumption_->check_same_study(index_, plan(0));
  }
  std::vector<std::size_t> groups;
  std::vector<std::size_t> runs;
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    const std::vector<std::size_t> left = runs_to_do(group);
    if (!left.empty()) groups.push_back(group);
    runs.insert(runs.end(), left.begin(), left.end());
  }
  to_do_ = runs.size();
  if (groups.size() < std::min<std::size_t>(runs.size(), dealer_->size())) {
    log_warning(
        text("{} runs go side by side in {} groups, so some of the {} ranks have no work; "
             "a lower runtime.side_by_side makes more groups",
             runs.size(), groups.size(), dealer_->size()));
  }
  if (runs.size() < own_.size())
    log_info(text("{} of {} runs are already done", own_.size() - runs.size(), own_.size()));
  write_whole(folder.claim("study.json"), index_.to_json());
  for (const std::size_t index : runs) folder.claim_folder(run_folder(index_.runs[index].id));
  if (!options_.report && !runs.empty()) {
    // An earlier report would pass for one of the new tables.
    for (const std::string& file : reporting::report_files()) folder.remove_if_own(file);
  }
  return groups;
}

std::unique_ptr<Post> Study::open_post() {
  const RuntimeWishes runtime = plan(0).runtime;
  if (team_->size() == 1) return std::make_unique<Post>(runtime.cards_here());
  std::unique_ptr<Post> post =
      team_->open_post(controls_.front().front().interrupt, to_seconds(runtime.rank_timeout));
  if (post) return post;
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
  Crew crew(open_post(), [this](std::size_t run, int rank) {
    Job job = job_for(run, rank);
    job.threads = std::max(threads_ / job.plan.runtime.cards_here(), 1);
    return job;
  });
  if (!team_->leads()) {
    crew.wait_for_dismissal();
    return std::nullopt;
  }
  const auto use_post = [this](Post* post) {
    const std::scoped_lock lock(post_mutex_);
    post_ = post;
  };
  use_post(&crew.post());
  const boost::scope::defer_guard forget_post([&] { use_post(nullptr); });
  return run_all();
}

std::optional<StoredStudy> Study::run_all() {
  using enum OutputFolder::IfUsed;
  std::optional<OutputFolder> folder;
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
  const auto if_used = options_.force ? kReplace : kRefuse;
  dealer_->meet_at(out_);
  if (dealer_->leads())
    attempt([&] {
      groups =
          prepare_folder(folder.emplace(out_, options_.resume ? kKeep : if_used, folder_use()));
    });
  const bool has_begun = !failure;
  const std::size_t dealt = dealer_->begin(std::move(groups));
  attempt([&] { work_through(dealt); });
  dealer_->end();

  std::optional<StoredStudy> study;
  if (folder && has_begun) {
    const std::exception_ptr earlier = std::exchange(failure, nullptr);
    const Stopwatch clock;
    attempt([&] {
      write_results(*folder, study.emplace(StoredStudy::gather(index_, {out_})), options_.report);
    });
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
  CoreQuota cores(threads_);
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

Job Study::job_for(std::size_t run, std::size_t card) {
  const std::string& id = index_.runs.at(run).id;
  Job job{.id = id,
          .folder = out_ + "/" + run_folder(id),
          .compute = options_.dry_run ? nullptr : &compute_};
  for (const std::string& warning : options_.warnings) job.notes->add(warning);
  const Notes::Scope scope(job.notes.get());
  job.plan = plan(run);
  if (const std::vector<Node> further = further_outputs(job.folder, job.plan); !further.empty())
    job.plan = plan_with(run, further);
  job.run = run;
  const std::vector<std::string>& cards = job.plan.runtime.cards;
  if (!cards.empty()) job.plan.compute.device = cards[card % cards.size()];
  return job;
}

void Study::work(int worker, int workers, CoreQuota& cores) {
  std::deque<RunControl>& controls = controls_[worker];
  while (!controls.front().interrupt) {
    const std::optional<Team::Turn> turn = dealer_->next();
    if (!turn) return;
    // The last runs get spare threads, which take up the cores that the others leave.
    const int share = (threads_ + workers - 1) / workers;
    const bool is_late = turn->left < static_cast<std::size_t>(workers) * dealer_->size();
    const Stopwatch clock;
    const std::vector<std::size_t> runs = runs_to_do(turn->run);
    if (runs.empty()) continue;
    std::vector<Job> jobs;
    for (const std::size_t run : runs) {
      Job& job = jobs.emplace_back(job_for(run, worker));
      job.threads = is_late ? std::min(threads_, 4 * share) : share;
      job.cores = workers > 1 ? &cores : nullptr;
      job.profile = options_.profile;
      job.runs_side_by_side = groups_.runs_of(turn->run).size();
      if (resumption_) job.shorter = resumption_->shorter_run(run);
      job.post = post_;
    }
    const std::vector<RunResult> results = run_side_by_side(std::move(jobs), controls);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      log_result(text("run {} of {}, {}", runs[i] + 1, index_.runs.size(), index_.runs[runs[i]].id),
                 results[i], clock.seconds());
      controls[i].progress = 0;
      done_ += dealer_->size();
    }
  }
}

}  // namespace starling
