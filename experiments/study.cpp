#include "experiments/study.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "experiments/config/yaml_reader.h"
#include "experiments/machine.h"
#include "experiments/output/manifest.h"
#include "experiments/output/run_tables.h"
#include "experiments/output/study_tables.h"
#include "experiments/run/simulate.h"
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

std::string cell_text(const Node& value, const Catalog& catalog) {
  if (value.is_null()) return "";
  if (!value.is_scalar() || (!value.is_string && parse_number(value.text)))
    return to_flow_yaml(value);
  const bool names_strategy =
      value.key.ends_with("strategy") || value.key.ends_with("strategy.name");
  const Description* strategy = names_strategy ? catalog.strategies.find(value.text) : nullptr;
  return strategy != nullptr ? strategy->name : value.text;
}

void report(const FinishedRun& run, std::size_t index, std::size_t total, double wall_seconds) {
  const RunResult& result = run.result;
  const std::string which = text("run {} of {}, {}", index + 1, total, run.id);
  if (result.status == Status::kDiverged) {
    log_warning(text("{}, diverged: {}. A lower train.lr may help", which, result.error));
  } else if (result.status == Status::kFailed) {
    log_error(text("{}, failed: {}", which, result.error));
  } else {
    const std::string score =
        result.scores ? text("accuracy {:.4f}, ", result.scores->accuracy) : "";
    log_info(text("{}: {}{} steps, in {:.1f} s", which, score, result.totals.steps, wall_seconds));
  }
}

}  // namespace

Study::Study(StudyOptions options, const Catalog& catalog, Compute compute)
    : options_(std::move(options)),
      catalog_(&catalog),
      compute_(std::move(compute)),
      sweep_(read_yaml_file(options_.config_path), options_.assignments),
      planner_(catalog) {
  std::map<std::string, int> uses;
  for (std::size_t index = 0; index < sweep_.size(); ++index) {
    const Plan checked = plan(index);
    if (options_.dry_run) check_dry_run(checked);
    const MemoryBudget memory = budget_memory(checked, threads_for(checked), options_.dry_run);
    memory_needed_ = std::max(memory_needed_, memory.needed);
    if (index == 0) out_ = options_.out.value_or("results/" + folder_name(checked.name));

    const std::string id =
        text("{}-{}", slug(checked.strategy_names.front()), checked.fingerprint.substr(0, 10));
    const int use = ++uses[id];  // Runs may differ only in what cannot change their results.
    ids_.push_back(use == 1 ? id : text("{}-{}", id, use));
  }
}

Plan Study::plan(std::size_t index) {
  try {
    Plan plan = planner_.plan(sweep_.config(index));
    if (options_.dry_run) return plan;
    try {
      plan.compute.device = compute_.resolve_device(options_.device.value_or(plan.compute.device));
    } catch (const InputError& error) {
      const Location& in_config = plan.resolved.find("runtime")->find("device")->where;
      throw InputError(options_.device ? Location{"--device"} : in_config, error.what());
    }
    return plan;
  } catch (const InputError& error) {
    if (index == 0) throw;
    Node swept = Node::map();
    swept.items = sweep_.values(index);
    throw InputError(text("{}\n  in the sweep's run with {}", error.what(), to_flow_yaml(swept)));
  }
}

int Study::threads_for(const Plan& plan) const {
  return options_.threads.value_or(plan.threads.value_or(machine_cores()));
}

void Study::check_dry_run(const Plan& plan) const {
  if (plan.stop_accuracy) {
    throw InputError(plan.resolved.find("stop")->find("accuracy")->where,
                     "a dry run has no accuracy to stop at; add --set stop.accuracy=null");
  }
  for (const std::string& name : plan.strategy_names) {
    if (!catalog_->strategies.choose(Node::string(name), "strategy").maker->reads_values) continue;
    throw InputError({"--dry-run"}, name + " reacts to what it learns, so it cannot run dry");
  }
}

std::vector<FinishedRun> Study::run(Watch& watch,
                                    const std::function<void(std::size_t)>& on_start) {
  OutputFolder folder(out_, options_.force);
  std::vector<FinishedRun> finished;
  try {
    for (std::size_t index = 0; index < size(); ++index) {
      watch.progress = 0;
      on_start(index);
      finished.push_back(run_one(index, folder, watch));
    }
  } catch (const Interrupted&) {
    write_study_tables(folder, swept_keys(), finished);
    throw;
  }
  write_study_tables(folder, swept_keys(), finished);
  return finished;
}

FinishedRun Study::run_one(std::size_t index, OutputFolder& folder, Watch& watch) {
  const auto start = std::chrono::steady_clock::now();
  const Plan plan = this->plan(index);
  FinishedRun run{.id = ids_[index],
                  .strategy = joined(plan.strategy_names, " + "),
                  .seed = plan.problem.seed,
                  .devices = plan.devices->count()};
  for (const Node& value : sweep_.values(index)) {
    run.swept_values.push_back(cell_text(value, *catalog_));
  }
  Circumstances how{.backend = compute_.description,
                    .device = options_.dry_run ? "none" : plan.compute.device,
                    .threads = threads_for(plan),
                    .dry_run = options_.dry_run,
                    .started = std::chrono::system_clock::now()};
  const std::string own = run_folder(run.id);
  write_whole(folder.claim(own + "/config.yaml"), to_yaml(plan.resolved));

  std::unique_ptr<Backend> backend;
  std::unique_ptr<Executor> executor;
  if (!options_.dry_run) {
    backend = compute_.make_backend(plan.problem, plan.compute);
    executor = how.threads == 1
                   ? make_serial_executor(*backend, watch)
                   : make_pool_executor(*backend, watch, how.threads,
                                        budget_memory(plan, how.threads, false).look_ahead);
  }
  RunTables tables(plan, folder, own);
  run.result = simulate(plan, executor.get(), watch, tables);
  tables.commit();

  how.wall_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  write_whole(folder.claim(own + "/manifest.json"), manifest_json(plan, run, how));
  report(run, index, size(), how.wall_seconds);
  return run;
}

}  // namespace starling
