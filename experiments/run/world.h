#pragma once

#include "devices/runtime/airwaves.h"
#include "devices/runtime/link_rounds.h"
#include "devices/runtime/links.h"
#include "devices/runtime/meetings.h"
#include "experiments/config/plan.h"
#include "experiments/run/records.h"

namespace starling {

/// The control plane of one run: its clock, network, devices and contacts, wired together.
class World {
 public:
  /// `executor` is null in a dry run. `on_round` runs after each round has been counted.
  World(const Plan& plan, Executor* executor, std::function<void()> on_round);
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  Scheduler& scheduler() { return scheduler_; }
  Network& network() { return network_; }
  Graph& graph() { return graph_; }
  Population& population() { return population_; }
  const Presence& presence() const { return presence_; }
  const ContactTimes& contact_times() const { return meetings_.times(); }

  /// Schedules the first contacts, and the server.
  void start();

  /// Why no round can ever end again, or null if one may.
  const char* dead_end() const;

  std::int64_t rounds() const { return rounds_; }
  Totals totals() const;
  /// Without scores.
  DeviceRecord record_of(DeviceId id) const;
  /// A guess at how much of the run is over, from 0 to 1.
  double progress() const;

 private:
  std::unique_ptr<Device> make_device(DeviceId id, int life);
  std::unique_ptr<Device> make_server();
  ContactSchedule contacts_to_play();
  void on_presence(DeviceId id, bool online);

  const Plan* plan_;
  Scheduler scheduler_;
  Network network_;
  Graph graph_;
  Presence presence_;
  std::optional<EnergyMeter> energy_;
  Services services_;
  std::vector<DeviceId> born_;  ///< The devices that have been made.
  Population population_;
  Links links_;
  LinkRounds link_rounds_;
  Airwaves airwaves_;
  std::int64_t expected_contacts_ = 0;
  Meetings meetings_;
  std::int64_t rounds_ = 0;
  std::int64_t retired_clients_ = 0;
};

}  // namespace starling
