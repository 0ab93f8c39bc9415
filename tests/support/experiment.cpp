#include "tests/support/experiment.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include "experiments/config/sweep.h"
#include "experiments/config/yaml_reader.h"
#include "experiments/study.h"
#include "sim/base/log.h"

namespace starling {

Results Results::in_folder(const std::string& folder) {
  Results results;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    results.files[entry.path().lexically_relative(folder)] = contents(entry.path());
  }
  return results;
}

const std::string& Results::file(const std::string& ending) const {
  const auto matches = [&](const auto& file) { return file.first.ends_with(ending); };
  if (std::ranges::count_if(files, matches) != 1) {
    throw std::runtime_error("there is not exactly one " + ending + "\n" + files.at("summary.csv"));
  }
  return std::ranges::find_if(files, matches)->second;
}

double Results::profiled(const std::string& key, const std::string& run) const {
  return nlohmann::json::parse(file(run + "/profile.json")).at(key);
}

std::map<std::string, std::string> Results::numbers() const {
  auto kept = files;
  std::erase_if(kept, [](const auto& file) {
    return !file.first.ends_with(".csv") && !file.first.ends_with(".safetensors");
  });
  return kept;
}

std::unique_ptr<Experiment> Experiment::from_file(const std::string& path) {
  auto experiment = std::make_unique<Experiment>("");
  experiment->config_ = path;
  return experiment;
}

Plan Experiment::plan(const Assignments& assignments) {
  return (keys_ == kOwnKeys ? Planner(catalog) : Planner(catalog, Planner::IfIdle::kSetAside))
      .plan(Sweep(read_yaml_file(config_), without_idle_keys(assignments)).config(0));
}

Assignments Experiment::without_idle_keys(Assignments assignments) const {
  if (keys_ == kOwnKeys) return assignments;
  const Sweep sweep(read_yaml_file(config_), assignments);
  Planner planner(catalog, Planner::IfIdle::kSetAside);
  std::map<std::string, bool> acts;
  for (std::size_t run = 0; run < sweep.size(); ++run) {
    for (const auto& [key, refusal] : planner.plan(sweep.config(run)).conditional_keys)
      acts[key] |= !refusal;
  }
  for (const auto& [key, does] : acts) {
    if (!does) assignments.push_back(key + "=null");
  }
  return assignments;
}

Results Experiment::dry_run(const Assignments& assignments) const {
  return run_with({}, assignments, 1);
}

Results Experiment::run_with(const Compute& compute, const Assignments& assignments, int threads,
                             const std::string& device, bool split) const {
  quieten_log();
  const Scratch out;
  TimeProfile times;
  Study study({.config_path = config_,
               .assignments = without_idle_keys(assignments),
               .out = out.path(),
               .threads = threads,
               .device = device,
               .dry_run = !compute.make_backend,
               .report = false,
               .profile = is_profiled ? &times : nullptr,
               .split = split},
              catalog, compute);
  study.run();
  return Results::in_folder(out.path());
}

}  // namespace starling
