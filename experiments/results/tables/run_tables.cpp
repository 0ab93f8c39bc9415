#include "experiments/results/tables/run_tables.h"

#include <future>

#include "experiments/results/tables/study_tables.h"
#include "experiments/run/personal_scores.h"
#include "models/spec/safetensors.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

Cell unless_zero(int number) { return number == 0 ? Cell() : Cell(number); }

const char* name_of(Outcome outcome) {
  if (outcome == Outcome::kDelivered) return "delivered";
  return outcome == Outcome::kLost ? "lost" : "cut";
}

template <class Whole>
Cell part_of(const std::optional<Whole>& whole, double Whole::* part) {
  return whole ? Cell((*whole).*part) : Cell();
}

using Account = EnergyMeter::Account;

Row with_names_of(Row header, const NamedCells& cells) {
  for (const auto& [column, cell] : cells) header.emplace_back(column);
  return header;
}

Row with_values_of(Row row, const NamedCells& cells) {
  for (const auto& [column, cell] : cells) row.push_back(cell);
  return row;
}

Cell cell_at(const std::map<std::string, double>& values, const std::string& column) {
  return values.contains(column) ? Cell(values.at(column)) : Cell();
}

}  // namespace

RunTables::RunTables(const Plan& plan, OutputFolder& folder)
    : plan_(&plan),
      folder_(&folder),
      accuracy_(folder.claim("accuracy.csv"),
                with_task_columns(
                    {"time_s", "round", "accuracy", "accuracy_min", "accuracy_max", "loss", "f1",
                     "val_accuracy", "consensus_distance", "staleness", "steps", "bytes_sent"},
                    true, extra_cells({}))),
      communication_(
          folder.claim("communication.csv"),
          with_names_of(with_names_of({"time_s", "round", "messages", "bytes_sent",
                                       "bytes_delivered", "bytes_wasted", "payload_bytes"},
                                      tier_cells({})),
                        energy_cells({}))),
      devices_(folder.claim("devices.csv"),
               with_task_columns({"time_s", "round", "device", "accuracy", "loss", "f1",
                                  "val_accuracy", "steps", "flops", "bytes_sent", "bytes_received",
                                  "online", "compute_j", "radio_j", "battery_j"},
                                 true, personal_cells(nullptr))),
      choices_(folder.claim("choices.csv"),
               {"device", "event", "reason", "size", "bits", "reply_bits", "staleness", "count"}),
      views_(make_views(plan, folder)) {
  if (!plan.evaluation.label_groups.empty())
    groups_.emplace(
        folder.claim("groups.csv"),
        with_task_columns({"time_s", "round", "group", "accuracy", "loss", "f1"}, false));
  if (plan.output.contacts) contacts_.emplace(folder.claim("contacts.csv"), contacts_header());
  if (plan.output.transfers)
    transfers_.emplace(folder.claim("transfers.csv"),
                       Row{"start_s", "end_s", "from", "to", "kind", "size", "bits", "bytes",
                           "length", "outcome"});
}

Cell RunTables::score(const std::optional<Scores>& scores, const std::string& column) const {
  return scores ? Cell(plan_->evaluation.metrics.value(*scores, column)) : Cell();
}

NamedCells RunTables::task_cells(const std::optional<Scores>& scores,
                                 const std::optional<Scores>* validation) const {
  const TaskMetrics& metrics = plan_->evaluation.metrics;
  NamedCells cells;
  for (const std::string& column : metrics.own_columns())
    cells.emplace_back(column, score(scores, column));
  if (const std::string& main = plan_->evaluation.common_metric;
      validation != nullptr && main != "accuracy")
    cells.emplace_back("val_" + main, score(*validation, main));
  return cells;
}

NamedCells RunTables::extra_cells(const std::map<std::string, double>& extras) const {
  std::vector<std::string> columns = plan_->evaluation.metrics.personal_columns();
  if (plan_->evaluation.metrics.has("personal_accuracy")) columns.emplace_back(kWorstTenthColumn);
  if (plan_->accounting) columns.emplace_back("epsilon");
  columns.emplace_back("evaluated");
  for (const int group : plan_->evaluation.scored_groups)
    columns.push_back(plan_->evaluation.column_of_group(group));
  std::ranges::move(plan_->evaluation.columns_of_further_tests(), std::back_inserter(columns));
  NamedCells cells;
  for (const std::string& column : columns) cells.emplace_back(column, cell_at(extras, column));
  return cells;
}

NamedCells RunTables::personal_cells(const PersonalScores* scores) const {
  const TaskMetrics& metrics = plan_->evaluation.metrics;
  if (!metrics.has_personal) return {};
  NamedCells cells;
  if (metrics.has_accuracy)
    cells.emplace_back("personal_accuracy", scores != nullptr ? Cell(scores->accuracy) : Cell());
  cells.emplace_back("personal_loss", scores != nullptr ? Cell(scores->loss) : Cell());
  cells.emplace_back("personal_examples", scores != nullptr ? Cell(scores->examples) : Cell());
  return cells;
}

NamedCells RunTables::energy_cells(const Totals& totals) const {
  if (!plan_->world.devices->counts_energy()) return {};
  return {{"compute_j", part_of(totals.energy, &Account::computing)},
          {"radio_j", part_of(totals.energy, &Account::radio)}};
}

NamedCells RunTables::tier_cells(const Traffic& traffic) const {
  if (!plan_->world.has_tiers()) return {};
  return {{"client_tier_bytes", traffic.bytes_sent - traffic.backhaul_bytes},
          {"backhaul_bytes", traffic.backhaul_bytes}};
}

Row RunTables::with_task_columns(Row header, bool with_validation, const NamedCells& last) const {
  const std::optional<Scores> none;
  return with_names_of(
      with_names_of(std::move(header), task_cells(none, with_validation ? &none : nullptr)), last);
}

void RunTables::write_with_task_cells(CsvFile& file, Row row, const std::optional<Scores>& scores,
                                      const std::optional<Scores>* validation,
                                      const NamedCells& last) const {
  file.write(with_values_of(with_values_of(std::move(row), task_cells(scores, validation)), last));
}

void RunTables::record(const Transfer& transfer) {
  for (const auto& view : views_) view->on_transfer(transfer);
  if (!transfers_) return;
  const Packet& packet = transfer.packet;
  transfers_->write({seconds_text(transfer.start), seconds_text(transfer.end),
                     plan_->world.node_name(transfer.from),
                     transfer.to == kNobody ? "all" : plan_->world.node_name(transfer.to),
                     name_of(packet.kind), unless_zero(packet.size), unless_zero(packet.bits),
                     transfer.bytes_on_air, packet.bytes, name_of(transfer.outcome)});
}

void RunTables::record(const ContactRecord& contact) {
  for (const auto& view : views_) view->on_contact(contact);
  if (contacts_) contacts_->write(contact_row(plan_->world, contact));
}

void RunTables::record(const Computation& computation) {
  for (const auto& view : views_) view->on_computation(computation);
}

void RunTables::record(const Evaluation& evaluation) {
  for (const auto& view : views_) view->on_evaluation(evaluation);
  const Totals& totals = evaluation.totals;
  const Traffic& traffic = totals.traffic;
  const Cell time = seconds_text(totals.time);
  write_with_task_cells(
      accuracy_,
      {time, totals.rounds, score(evaluation.mean, "accuracy"), evaluation.accuracy_min,
       evaluation.accuracy_max, score(evaluation.mean, "loss"), score(evaluation.mean, "f1"),
       score(evaluation.validation, "accuracy"), evaluation.consensus_distance, totals.staleness,
       totals.steps, traffic.bytes_sent},
      evaluation.mean, &evaluation.validation, extra_cells(evaluation.extras));
  communication_.write(with_values_of(
      with_values_of({time, totals.rounds, traffic.messages, traffic.bytes_sent,
                      traffic.bytes_delivered, traffic.bytes_wasted, traffic.payload_bytes},
                     tier_cells(traffic)),
      energy_cells(totals)));
  const auto copy_of = [](const Scores* scores) {
    return scores != nullptr ? std::optional(*scores) : std::nullopt;
  };
  for (const DeviceRecord& device : evaluation.devices) {
    const std::optional<Scores> test = copy_of(device.test);
    const std::optional<Scores> validation = copy_of(device.validation);
    write_with_task_cells(
        devices_,
        {time, totals.rounds, plan_->world.node_name(device.id), score(test, "accuracy"),
         score(test, "loss"), score(test, "f1"), score(validation, "accuracy"), device.steps,
         text("{:.0f}", device.flops), device.traffic.bytes_sent, device.traffic.bytes_received,
         device.online ? 1 : 0, part_of(device.energy, &Account::computing),
         part_of(device.energy, &Account::radio), device.battery},
        test, &validation, personal_cells(device.personal.get()));
  }
  for (std::size_t i = 0; i < evaluation.groups.size(); ++i) {
    const std::optional<Scores>& scores = evaluation.groups[i];
    write_with_task_cells(*groups_,
                          {time, totals.rounds, plan_->evaluation.label_groups[i].first,
                           score(scores, "accuracy"), score(scores, "loss"), score(scores, "f1")},
                          scores);
  }
}

void RunTables::record(const Metric& metric) {
  for (const auto& view : views_) view->on_metric(metric);
  if (!metrics_)
    metrics_.emplace(folder_->claim("metrics.csv"), Row{"time_s", "device", "name", "value"});
  metrics_->write({seconds_text(metric.time), plan_->world.node_name(metric.device), metric.name,
                   metric.value});
}

void RunTables::record(DeviceId device, const Tally& tally) {
  for (const auto& [choice, count] : tally.choices) {
    choices_.write({plan_->world.node_name(device), choice.event, choice.reason,
                    unless_zero(choice.size), unless_zero(choice.bits),
                    unless_zero(choice.reply_bits),
                    choice.staleness < 0 ? Cell() : Cell(choice.staleness), count});
  }
}

void RunTables::record(DeviceId device, int size, const std::vector<double>& weights) {
  write_whole(folder_->claim(text("models/{}.safetensors", plan_->world.node_name(device))),
              to_safetensors(plan_->problem.architecture.at(size), weights,
                             std::max(plan_->compute.number_bits(), 32)));
}

void RunTables::record(const ContactTimes& times) {
  if (times.counts.empty()) return;
  CsvFile file(folder_->claim("contact_times.csv"), {"start_s", "end_s", "contacts"});
  Time start = 0;
  for (const std::int64_t count : times.counts) {
    file.write({seconds_text(start), seconds_text(later(start, times.bin)), count});
    start = later(start, times.bin);
  }
  file.commit();
}

void RunTables::record(const Outcomes& outcomes, const std::vector<Activity>& by_node) {
  write_outcomes(*folder_, outcomes);
  write_activity(*folder_, *plan_, by_node);
}

void RunTables::keep_only(const Totals& totals) {
  if (transfers_) transfers_->keep_rows(totals.traffic.messages);
  if (contacts_) contacts_->keep_rows(totals.contact_records);
}

void RunTables::write_partition() {
  constexpr int kDevicesInTheReport = 100;
  CsvFile labels(folder_->claim("labels.csv"), {"device", "label", "examples"});
  for (DeviceId id = 0; id < std::min(plan_->world.devices->count(), kDevicesInTheReport); ++id) {
    const std::vector<std::int64_t> counts = plan_->world.devices->setup(id).profile.label_counts;
    for (std::size_t label = 0; label < counts.size(); ++label) {
      if (counts[label] > 0) labels.write({id, label, counts[label]});
    }
  }
  labels.commit();
  if (!plan_->output.partition) return;
  CsvFile partition(folder_->claim("partition.csv"), {"device", "example"});
  for (DeviceId id = 0; id < plan_->world.devices->count(); ++id) {
    for (const ExampleId example : plan_->world.devices->dealt_examples(id))
      partition.write({id, plan_->problem.data->row_of(example)});
  }
  partition.commit();
}

void RunTables::commit(const RunResult& result) {
  for (CsvFile* file : {&accuracy_, &communication_, &devices_, &choices_}) file->commit();
  if (transfers_) transfers_->commit();
  if (contacts_) contacts_->commit();
  if (groups_) groups_->commit();
  if (metrics_) metrics_->commit();
  write_partition();
  auto profiles = std::async(write_profiles, folder_->claim("profiles.csv"), std::cref(*plan_));
  for (const auto& view : views_) view->commit(result);
  profiles.get();
  const Totals& totals = result.totals;
  const Traffic& traffic = totals.traffic;
  const auto best = [&](const std::string& metric) { return cell_at(result.best, metric); };
  NamedCells summary{{"strategy", joined(plan_->world.strategy_names, " + ")},
                     {"seed", plan_->problem.seed},
                     {"status", name_of(result.status)},
                     {"devices", plan_->world.devices->count()},
                     {"time_s", seconds_text(totals.time)},
                     {"rounds", totals.rounds},
                     {"contacts", totals.contacts},
                     {"contacts_used", totals.contacts_used},
                     {"steps", totals.steps},
                     {"flops", text("{:.0f}", totals.flops)},
                     {"messages", traffic.messages},
                     {"bytes_sent", traffic.bytes_sent},
                     {"bytes_delivered", traffic.bytes_delivered},
                     {"bytes_wasted", traffic.bytes_wasted},
                     {"payload_bytes", traffic.payload_bytes},
                     {"accuracy", score(result.scores, "accuracy")},
                     {"best_accuracy", best("accuracy")},
                     {"loss", score(result.scores, "loss")},
                     {"f1", score(result.scores, "f1")},
                     {"val_accuracy", score(result.validation, "accuracy")},
                     {"staleness", totals.staleness},
                     {"compute_j", part_of(totals.energy, &Account::computing)},
                     {"radio_j", part_of(totals.energy, &Account::radio)},
                     {"error", result.error}};
  std::ranges::move(task_cells(result.scores, &result.validation), std::back_inserter(summary));
  const TaskMetrics& metrics = plan_->evaluation.metrics;
  if (metrics.main != "accuracy")
    summary.insert(summary.end(),
                   {{"best_" + metrics.main, best(metrics.main)}, {"main_metric", metrics.main}});
  if (const std::string& common = plan_->evaluation.common_metric;
      common != "accuracy" && common != metrics.main)
    summary.emplace_back("best_" + common, best(common));
  std::ranges::move(extra_cells(result.extras), std::back_inserter(summary));
  if (metrics.has("personal_accuracy") && metrics.main != "personal_accuracy")
    summary.emplace_back("best_personal_accuracy", best("personal_accuracy"));
  if (plan_->accounting) {
    summary.insert(summary.end(),
                   {{"delta", plan_->accounting->accounting.delta},
                    {"noise_multiplier", cell_at(result.extras, "noise_multiplier")}});
  }
  std::ranges::move(tier_cells(traffic), std::back_inserter(summary));
  write_table(folder_->claim("summary.csv"), {summary});
}

}  // namespace starling
