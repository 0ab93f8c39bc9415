#include "experiments/results/tables/columns.h"

#include <algorithm>
#include <set>
#include "experiments/config/schemas.h"
#include "experiments/results/tables/csv.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Each is under the first table that has it.
constexpr const char* kListedColumns =
    // summary.csv
    "run strategy seed status devices time_s rounds contacts contacts_used steps flops messages "
    "bytes_sent bytes_delivered bytes_wasted payload_bytes loss staleness compute_j radio_j error "
    "main_metric epsilon delta noise_multiplier client_tier_bytes backhaul_bytes evaluated "
    // accuracy.csv, devices.csv and groups.csv
    "round accuracy_min accuracy_max consensus_distance device bytes_received online battery_j "
    "group "
    // choices.csv, transfers.csv, contacts.csv, outcomes.csv and metrics.csv
    "event reason size bits reply_bits count start_s end_s from to kind bytes length outcome peer "
    "opened_s sides name value "
    // activity.csv, profiles.csv, labels.csv and partition.csv
    "computing_s sending_s offline_s examples power max_bits step_time_s uplink_bps downlink_bps "
    "speed_flops compute_watts send_j receive_j faulty user label example "
    // comparison.csv and differences.csv
    "runs runs_ok runs_diverged runs_failed runs_missing runs_ended_early runs_reaching "
    "time_to_target_s rounds_to_target bytes_to_target time_before_target_s rounds_before_target "
    "bytes_before_target metric seeds difference";

const std::set<std::string>& listed_columns() {
  static const std::set<std::string> columns = [] {
    const std::vector<std::string> listed = split(kListedColumns, ' ');
    std::set<std::string> all(listed.begin(), listed.end());
    for (const Parameter& key : top_schema()) all.insert(key.name);  // Any of them can be swept.
    return all;
  }();
  return columns;
}

bool is_known_score(const std::string& name) {
  return std::ranges::count(known_metrics(), name) > 0;
}

/// These put a word before any score, a module's too.
bool varies_a_score(std::string_view name) {
  constexpr std::string_view kGroup = "group_";
  if (name.starts_with(kGroup) && name.find_first_of("0123456789") == kGroup.size()) return true;
  return name.starts_with("val_") || name.starts_with("best_") || name.starts_with("personal_");
}

}  // namespace

bool is_starlings_column(const std::string& name) {
  if (listed_columns().contains(name) || varies_a_score(name)) return true;
  const auto is_stem = [](const std::string& stem) {
    return is_known_score(stem) || is_starlings_column(stem);
  };
  const auto follows = [&](std::string_view start) {
    return name.starts_with(start) && is_stem(name.substr(start.size()));
  };
  const auto precedes = [&](std::string_view end) {
    return name.ends_with(end) && is_stem(name.substr(0, name.size() - end.size()));
  };
  return follows("target_") || follows("versus_") || precedes("_setting") || precedes("_mean") ||
         precedes("_low") || precedes("_high");
}

void check_score_names(const Plan& plan) {
  for (const std::string& column : plan.evaluation.columns_of_further_tests()) {
    if (!is_starlings_column(column) && !is_known_score(column) &&
        !plan.evaluation.metrics.has(column))
      continue;
    throw InputError(
        plan.resolved.find("data")->where,
        text("one of data.tests needs another name, since the results already have a column {}",
             column));
  }
  for (const std::string& name : plan.problem.architecture.at(1).metric_names) {
    if (!is_starlings_column(name)) continue;
    throw InputError(plan.resolved.find("model")->where,
                     text("the model's metric {} needs another name, such as 'own_{}', since the "
                          "results have a column of that name",
                          quote(name), name));
  }
}

void require_listed_columns(const OutputFolder& folder, const Plan& plan) {
  for (const std::string& file : folder.claimed()) {
    if (!file.ends_with(".csv")) continue;
    const CsvRows rows(folder.path() / file);
    for (const std::string& column : rows.header()) {
      if (is_starlings_column(column) || is_known_score(column) ||
          plan.evaluation.metrics.has(column) ||
          std::ranges::count(plan.evaluation.columns_of_further_tests(), column) > 0)
        continue;
      throw std::logic_error(text(
          "the column {} of {} is not listed in experiments/output/columns.cpp", column, file));
    }
  }
}

}  // namespace starling
