#include "experiments/study/study_plan.h"

#include <algorithm>

#include "experiments/cluster/machine.h"
#include "experiments/config/plan/idle_keys.h"
#include "experiments/config/yaml_reader.h"
#include "experiments/import/swarm_config.h"
#include "experiments/memory/budget.h"
#include "experiments/memory/study_memory.h"
#include "experiments/results/likeness.h"
#include "experiments/results/tables/columns.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::string cell_text(const Node& value, const Catalog& catalog) {
  if (value.is_null()) return "";
  if (!value.is_scalar() || (!value.is_string && parse_number(value.text)))
    return to_flow_yaml(value);
  const bool names_strategy =
      value.key.ends_with("strategy") || value.key.ends_with("strategy.name");
  const Description* strategy = names_strategy ? catalog.strategies.find(value.text) : nullptr;
  return strategy != nullptr ? strategy->name : value.text;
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

void check_dry_run(const Plan& plan) {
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

/// Keeps the warnings that reading it raises, for all the runs.
Node config_of(StudyOptions& options, const Catalog& catalog) {
  if (options.config) return *options.config;
  Notes notes;
  const Notes::Scope scope(&notes);
  Node config = read_config(options.config_path, catalog);
  std::ranges::move(notes.warnings(), std::back_inserter(options.warnings));
  return config;
}

}  // namespace

Node read_config(const std::string& path, const Catalog& catalog) {
  Node config = read_yaml_file(path);
  if (!is_swarm_config(config)) return config;
  Imported imported = import_swarm_config(config, catalog);
  for (const std::string& note : imported.notes) log_warning(note);
  return std::move(imported.config);
}

StudyPlan::StudyPlan(StudyOptions& options, const Catalog& catalog, const Compute& compute,
                     Team& team)
    : options_(&options),
      catalog_(&catalog),
      processes_here_(team.local_size()),
      gpus_(compute, team,
            {options.device, options.shard ? options.shard->index : 0, options.split}),
      sweep_(config_of(options, catalog), options.assignments),
      planner_(catalog, Planner::IfIdle::kSetAside) {}

void StudyPlan::check_runs(StudyMemory& memory, const std::function<void(const Plan&)>& visit) {
  memory_ = &memory;
  double memory_needed = 0;
  bool uses_gpu = false;
  const auto [shard, shards] = options_->shard.value_or(StudyOptions::Shard());
  std::map<std::string, int> uses;
  SharedKeys shared_keys;
  double for_batches = 0;
  int gpus = 1;
  sharers_of_limit = processes_here_;
  RoundsCheck rounds;
  if (!options_->config) inputs.insert(options_->config_path);
  for (std::size_t run = 0; run < sweep_.size(); ++run) {
    Plan checked = plan(run);
    shared_keys.add(checked);
    if (options_->dry_run) check_dry_run(checked);
    check_score_names(checked);
    rounds.add(joined(checked.world.strategy_names, " + "), checked.world.kind_of_round(),
               sweep_.config(run));
    for (const auto& [path, hash] : checked.provenance.inputs) inputs.insert(path);
    writes_contacts = writes_contacts || checked.output.contacts;
    if (run == 0) index = {checked.name, sweep_.keys(), checked.output.target};
    visit(checked);
    threads = std::max(threads, options_->threads.value_or(checked.runtime.threads.value_or(
                                    cores_for_one_of(processes_here_))));
    uses_gpu = uses_gpu || (!options_->dry_run && checked.compute.device != "cpu");
    gpus = std::max(gpus, checked.runtime.gpus_here());
    if (!options_->dry_run) memory_->rehearse(checked, /*is_asked=*/false);
    const double needed = budget_memory(checked, threads, options_->dry_run).needed;
    if (needed > memory_needed) neediest_run = run;
    memory_needed = std::max(memory_needed, needed);
    sharers_of_limit = std::min(sharers_of_limit, sharers_of_memory(checked));
    for_batches = std::max(for_batches, bytes_for_batches(checked, options_->dry_run));
    contents.push_back(contents_of(checked, options_->dry_run));

    const std::string id = run_id(checked, checked.provenance.fingerprint);
    const int use = ++uses[id];  // Runs may differ only in what cannot change their results.
    index.runs.push_back(listed_run(id, use, sweep_.values(run), *catalog_));
    if (run % shards != shard % shards) continue;
    ++runs_in_shard;
    groups.add(run, checked, options_->dry_run);
  }
  shared_keys.require_each_to_act();
  const double bytes = plan(0).runtime.memory_limit.value_or(machine_memory()) / processes_here_;
  const double of_a_group = std::max(memory_needed, groups.memory_needed()) + for_batches;
  const double most_at_once = options_->split ? 1 : (uses_gpu ? gpus : threads);
  groups_at_once =
      static_cast<std::size_t>(std::clamp(bytes / (1.5 * of_a_group), 1.0, most_at_once));
  is_checked_ = true;
}

Plan StudyPlan::plan(std::size_t run, const std::vector<Node>& outputs,
                     std::optional<std::size_t> gpu) {
  const std::scoped_lock lock(planning_);
  try {
    Node config = sweep_.config(run);
    for (const Node& value : outputs) set_dotted(config, "output." + value.key, value);
    if (!is_checked_) memory_->heed(config);
    Plan plan = planner_.plan(config);
    if (!options_->dry_run) gpus_.place(plan);
    memory_->recall(plan);
    if (const std::vector<std::string>& gpus = plan.runtime.gpus; gpu && !gpus.empty())
      plan.compute.device = gpus[*gpu % gpus.size()];
    return plan;
  } catch (const InputError& error) {
    if (sweep_.size() == 1) throw;
    Node swept = Node::map();
    swept.items = sweep_.values(run);
    throw InputError(text("{}\n  in the sweep's run with {}", error.what(), to_flow_yaml(swept)));
  }
}

}  // namespace starling
