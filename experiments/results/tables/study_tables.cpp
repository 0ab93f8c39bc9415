#include "experiments/results/tables/study_tables.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "experiments/results/comparison.h"
#include "experiments/results/tables/csv.h"
#include "models/scoring/task_metrics.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr std::array kJoinedTables{"accuracy", "communication", "devices", "choices",
                                   "groups",   "transfers",     "metrics", "contacts",
                                   "outcomes", "activity"};

/// A swept `devices` or `contacts` must not hide the counts of the same name.
std::string column_for(const std::string& key) {
  return key == "devices" || key == "contacts" ? key + "_setting" : key;
}

NamedCells swept_cells(const std::vector<std::string>& keys,
                       const std::vector<std::string>& values) {
  NamedCells cells;
  for (std::size_t i = 0; i < keys.size(); ++i) cells.emplace_back(column_for(keys[i]), values[i]);
  return cells;
}

/// Leaves out columns that are already there, as a swept `seed` is.
void append(NamedCells& cells, const NamedCells& more) {
  for (const auto& cell : more) {
    if (std::ranges::count(cells, cell.first, &NamedCells::value_type::first) == 0) {
      cells.push_back(cell);
    }
  }
}

NamedCells leading_cells(const std::vector<std::string>& keys, const StoredRun& run) {
  NamedCells cells{{"run", run.id}};
  append(cells, swept_cells(keys, run.swept_values));
  return cells;
}

/// Runs of other tasks, or of other releases, have other columns.
void add_columns(std::vector<std::string>& columns, const std::vector<std::string>& more) {
  for (const std::string& column : more) {
    if (std::ranges::count(columns, column) == 0) columns.push_back(column);
  }
}

NamedCells summary_row(const std::vector<std::string>& keys, const StoredRun& run,
                       const std::vector<std::string>& columns) {
  NamedCells cells = leading_cells(keys, run);
  for (const std::string& column : columns) append(cells, {{column, run.cell(column)}});
  return cells;
}

NamedCells comparison_row(const std::vector<std::string>& keys, const Comparison& setting) {
  NamedCells cells = setting_cells(keys, setting);
  append(cells, {{"runs", setting.runs.size()}, {"runs_ok", setting.ok()}});
  const auto add = [&](const std::string& name, const Estimate& estimate) {
    append(cells, {{name + "_mean", estimate.mean},
                   {name + "_low", estimate.low},
                   {name + "_high", estimate.high}});
  };
  add("accuracy", setting.accuracy);
  add("bytes_sent", setting.bytes_sent);
  add("val_accuracy", setting.validation_accuracy);
  append(cells, {{"target_accuracy", setting.metric == "accuracy" ? Cell(setting.target) : Cell()},
                 {"runs_reaching", setting.target ? Cell(setting.runs_reaching) : Cell()}});
  add("time_to_target_s", setting.time_to_target.at);
  add("rounds_to_target", setting.rounds_to_target.at);
  add("bytes_to_target", setting.bytes_to_target.at);
  add(setting.metric, setting.score);
  if (!is_personal_score(setting.metric)) add("val_" + setting.metric, setting.validation_score);
  append(cells, {{"target_" + setting.metric, setting.target}});
  for (const auto& [column, estimate] : setting.optional) add(column, estimate);
  append(cells, {{"time_before_target_s_mean", setting.time_to_target.before},
                 {"rounds_before_target_mean", setting.rounds_to_target.before},
                 {"bytes_before_target_mean", setting.bytes_to_target.before},
                 {"runs_diverged", setting.diverged},
                 {"runs_failed", setting.failed},
                 {"runs_ended_early", setting.ended_early},
                 {"runs_missing", setting.missing}});
  return cells;
}

void join_tables(OutputFolder& folder, const std::string& name, const StoredStudy& study) {
  std::vector<std::string> columns;
  for (const StoredRun& run : study.runs) add_columns(columns, run.table(name).header());
  if (columns.empty()) {  // No run was asked for this table.
    folder.remove_if_own(name + ".csv");
    return;
  }
  Row header;
  for (const auto& [column, cell] : leading_cells(study.index.swept_keys, study.runs.front()))
    header.emplace_back(column);
  header.insert(header.end(), columns.begin(), columns.end());
  CsvFile joined_file(folder.claim(name + ".csv"), header);
  for (const StoredRun& run : study.runs) {
    Row row;
    for (const auto& [column, cell] : leading_cells(study.index.swept_keys, run))
      row.push_back(cell);
    const std::size_t leading = row.size();
    for (CsvRows own = run.table(name); own.next(); row.resize(leading)) {
      for (const std::string& column : columns) row.emplace_back(own.cell(column));
      joined_file.write(row);
    }
  }
  joined_file.commit();
}

/// As in devices.csv.
bool has_rows(const Plan& plan, DeviceId id) {
  return plan.evaluation.lists_unevaluated_devices || plan.evaluation.is_evaluated(id);
}

Cell if_limited(double number) { return std::isinf(number) ? Cell() : Cell(number); }

}  // namespace

NamedCells setting_cells(std::vector<std::string> swept_keys, const Comparison& setting) {
  std::erase(swept_keys, "seed");
  NamedCells cells = swept_cells(swept_keys, setting.values);
  append(cells, {{"strategy", setting.strategy}});
  return cells;
}

std::vector<std::string> study_table_files(bool with_contacts) {
  std::vector<std::string> files{"summary.csv", "comparison.csv"};
  for (const std::string table : kJoinedTables) {
    if (with_contacts || table != "contacts") files.push_back(table + ".csv");
  }
  return files;
}

void write_study_tables(OutputFolder& folder, const StoredStudy& study,
                        const std::vector<Comparison>& comparisons) {
  if (study.runs.empty()) return;
  for (const char* table : kJoinedTables) join_tables(folder, table, study);
  std::vector<NamedCells> rows;
  for (const Comparison& setting : comparisons)
    rows.push_back(comparison_row(study.index.swept_keys, setting));
  write_table(folder.claim("comparison.csv"), rows);
  rows.clear();
  std::vector<std::string> columns;
  for (const StoredRun& run : study.runs) {
    for (const auto& [column, cell] : run.summary) add_columns(columns, {column});
  }
  for (const StoredRun& run : study.runs)
    rows.push_back(summary_row(study.index.swept_keys, run, columns));
  write_table(folder.claim("summary.csv"), rows);
}

Row contacts_header() {
  return {"start_s", "end_s", "device",     "peer",    "outcome",
          "reason",  "steps", "bytes_sent", "opened_s"};
}

Row contact_row(const WorldPlan& world, const ContactRecord& side) {
  return {seconds_text(side.start),
          seconds_text(side.end),
          world.node_name(side.device),
          side.peer == kNobody ? Cell() : Cell(world.node_name(side.peer)),
          side.outcome,
          side.reason,
          side.steps,
          side.bytes_sent,
          side.opened == kNever ? Cell() : Cell(seconds_text(side.opened))};
}

void write_outcomes(OutputFolder& folder, const Outcomes& outcomes) {
  if (outcomes.empty()) return;
  CsvFile file(folder.claim("outcomes.csv"), {"outcome", "reason", "sides", "steps", "bytes_sent"});
  for (const auto& [kind, totals] : outcomes)
    file.write({kind.first, kind.second, totals.sides, totals.steps, totals.bytes_sent});
  file.commit();
}

void write_activity(OutputFolder& folder, const Plan& plan, const std::vector<Activity>& by_node) {
  CsvFile file(folder.claim("activity.csv"),
               {"device", "contacts", "contacts_used", "computing_s", "sending_s", "offline_s"});
  for (DeviceId id = 0; id < std::ssize(by_node); ++id) {
    if (!has_rows(plan, id)) continue;
    const Activity& own = by_node[id];
    file.write({plan.world.node_name(id), own.contacts, own.contacts_used,
                seconds_text(own.computing), seconds_text(own.sending), seconds_text(own.offline)});
  }
  file.commit();
}

void write_profiles(const std::string& path, const Plan& plan) {
  const DeviceTable& devices = *plan.world.devices;
  CsvFile file(path, {"device", "name", "group", "strategy", "examples", "size", "power",
                      "max_bits", "step_time_s", "uplink_bps", "downlink_bps", "speed_flops",
                      "compute_watts", "send_j", "receive_j", "battery_j", "faulty", "user"});
  for (DeviceId id = 0; id < devices.count(); ++id) {
    if (!has_rows(plan, id)) continue;
    const Profile profile = devices.setup(id).profile;
    const NodeCapacity capacity = devices.capacity(id);
    const EnergyRates energy = devices.energy(id);
    const int user = devices.owner(id);
    const std::string user_name = user < 0 ? "" : plan.problem.data->users.at(user);
    file.write({id, devices.roster().name(id), devices.group_number(id),
                devices.strategy(id).name(), profile.examples(), profile.size, profile.power,
                profile.max_bits, seconds_text(devices.step_time(id)), if_limited(capacity.uplink),
                if_limited(capacity.downlink), if_limited(devices.speed(id)),
                energy.computing_watts, energy.joules_a_byte_sent, energy.joules_a_byte_received,
                if_limited(energy.battery_joules), plan.world.faulty.contains(id) ? 1 : 0,
                user_name});
  }
  file.commit();
}

}  // namespace starling
