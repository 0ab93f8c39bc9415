#include "experiments/output/run_tables.h"

#include "models/safetensors.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

Cell unless_zero(int number) { return number == 0 ? Cell() : Cell(number); }

const char* name_of(Outcome outcome) {
  if (outcome == Outcome::kDelivered) return "delivered";
  return outcome == Outcome::kLost ? "lost" : "cut";
}

}  // namespace

Row score_cells(const std::optional<Scores>& scores) {
  return scores ? Row{scores->accuracy, scores->loss, scores->f1} : Row(3);
}

RunTables::RunTables(const Plan& plan, OutputFolder& folder, const std::string& run_folder)
    : plan_(&plan),
      folder_(&folder),
      run_folder_(run_folder),
      accuracy_(folder.claim(run_folder + "/accuracy.csv"),
                {"time_s", "round", "accuracy", "accuracy_min", "accuracy_max", "loss", "f1",
                 "steps", "bytes_sent"}),
      communication_(folder.claim(run_folder + "/communication.csv"),
                     {"time_s", "round", "messages", "bytes_sent", "bytes_delivered",
                      "bytes_wasted", "payload_bytes"}),
      devices_(folder.claim(run_folder + "/devices.csv"),
               {"time_s", "round", "device", "accuracy", "loss", "f1", "steps", "flops",
                "bytes_sent", "bytes_received"}),
      choices_(folder.claim(run_folder + "/choices.csv"),
               {"device", "event", "reason", "size", "bits", "reply_bits", "count"}) {
  if (!plan.write_transfers) return;
  transfers_.emplace(
      folder.claim(run_folder + "/transfers.csv"),
      Row{"start_s", "end_s", "from", "to", "kind", "size", "bits", "bytes", "length", "outcome"});
}

void RunTables::record(const Transfer& transfer) {
  if (!transfers_) return;
  const Packet& packet = transfer.packet;
  transfers_->write({seconds_text(transfer.start), seconds_text(transfer.end),
                     plan_->node_name(transfer.from), plan_->node_name(transfer.to),
                     name_of(packet.kind), unless_zero(packet.size), unless_zero(packet.bits),
                     transfer.bytes_on_air, packet.bytes, name_of(transfer.outcome)});
}

void RunTables::record(const Evaluation& evaluation) {
  const Totals& totals = evaluation.totals;
  const Traffic& traffic = totals.traffic;
  const Cell time = seconds_text(totals.time);
  const Row mean = score_cells(evaluation.mean);
  accuracy_.write({time, totals.rounds, mean[0], evaluation.accuracy_min, evaluation.accuracy_max,
                   mean[1], mean[2], totals.steps, traffic.bytes_sent});
  communication_.write({time, totals.rounds, traffic.messages, traffic.bytes_sent,
                        traffic.bytes_delivered, traffic.bytes_wasted, traffic.payload_bytes});
  for (const DeviceRecord& device : evaluation.devices) {
    const Row scores = score_cells(device.scores);
    devices_.write({time, totals.rounds, plan_->node_name(device.id), scores[0], scores[1],
                    scores[2], device.steps, text("{:.0f}", device.flops),
                    device.traffic.bytes_sent, device.traffic.bytes_received});
  }
}

void RunTables::record(DeviceId device, const Tally& tally) {
  for (const auto& [choice, count] : tally.choices) {
    choices_.write({plan_->node_name(device), choice.event, choice.reason, unless_zero(choice.size),
                    unless_zero(choice.bits), unless_zero(choice.reply_bits), count});
  }
}

void RunTables::record(DeviceId device, int size, const std::vector<double>& weights) {
  write_whole(
      folder_->claim(text("{}/models/{}.safetensors", run_folder_, plan_->node_name(device))),
      to_safetensors(plan_->problem.architecture.at(size), weights, plan_->compute.number_bits));
}

void RunTables::keep_transfers(std::int64_t count) {
  if (transfers_) transfers_->keep_rows(count);
}

void RunTables::commit() {
  for (CsvFile* file : {&accuracy_, &communication_, &devices_, &choices_}) file->commit();
  if (transfers_) transfers_->commit();
}

}  // namespace starling
