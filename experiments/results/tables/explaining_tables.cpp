#include "experiments/results/tables/study_tables.h"

#include <cmath>

#include "sim/io/strings.h"

namespace starling {
namespace {

/// As in devices.csv.
bool has_rows(const Plan& plan, DeviceId id) {
  return plan.evaluation.lists_unevaluated_devices || plan.evaluation.is_evaluated(id);
}

Cell if_limited(double number) { return std::isinf(number) ? Cell() : Cell(number); }

}  // namespace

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

void write_profiles(OutputFolder& folder, const Plan& plan) {
  const DeviceTable& devices = *plan.world.devices;
  CsvFile file(folder.claim("profiles.csv"),
               {"device", "name", "group", "strategy", "examples", "size", "power", "max_bits",
                "step_time_s", "uplink_bps", "downlink_bps", "speed_flops", "compute_watts",
                "send_j", "receive_j", "battery_j", "faulty", "user"});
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
