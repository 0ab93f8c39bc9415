#pragma once

#include "devices/runtime/meetings.h"
#include "devices/runtime/simulated_host.h"
#include "experiments/config/plan/plan_parts.h"
#include "experiments/config/plan/world_plan.h"
#include "experiments/run/records.h"
#include "models/spec/problem.h"

namespace starling {

/// The control plane of one run: its clock, network, devices and contacts, wired together.
class World {
 public:
  /// `executor` is null in a dry run. `on_round` runs after each round has been counted.
  World(const WorldPlan& plan, const Problem& problem, const StopPlan& stop,
        const ComputeSettings& compute, Safeguard& safeguard, Executor* executor, int threads,
        std::function<void()> on_round);
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  const WorldPlan& plan() const { return *plan_; }
  Scheduler& scheduler() { return scheduler_; }
  Network& network() { return network_; }
  Ledger& ledger() { return ledger_; }
  Dataflow& dataflow() { return dataflow_; }
  Population& population() { return population_; }
  const Presence& presence() const { return presence_; }
  const ContactTimes& contact_times() const { return meetings_.times(); }
  /// A device's own model, or the one that its server keeps for it.
  Weights model_in_use(DeviceId id);
  /// The same as it is scored and saved. Only an observer may use it.
  Weights model_to_score(DeviceId id);
  /// Whether a device is now among those that `evaluate.over` names.
  bool counts_in_means(DeviceId id, const EvaluationPlan& evaluation) const;
  /// What strategies have logged since the last call.
  std::vector<LoggedMetric> take_metrics() { return host_.take_metrics(); }
  void on_computation(std::function<void(const Computation&)> observer) {
    host_.on_computation(std::move(observer));
  }

  /// Schedules the first contacts, and the servers.
  void start();

  /// Books all that is still going on. It is for the end, when the network has been closed.
  void close_ledger();
  std::vector<Activity> activities() const;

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
  std::unique_ptr<Device> make_server(DeviceId id);
  DeviceSetup setup_like(DeviceId id);
  std::optional<EnergyMeter> energy_meter();
  ContactSchedule open_contacts() const {
    return plan_->open_contacts(problem_->seed, stop_->time);
  }
  ContactSchedule contacts_to_play(int threads);
  void on_presence(DeviceId id, bool online);
  void tell_servers_of(DeviceId client);
  bool has_a_server_waiting_in_vain() const;

  const WorldPlan* plan_;
  const Problem* problem_;
  const StopPlan* stop_;
  Safeguard* safeguard_;
  Scheduler scheduler_;
  Ledger ledger_;
  ContactEndEstimator contact_ends_;
  Network network_;
  Dataflow dataflow_;
  Presence presence_;
  std::optional<EnergyMeter> energy_;
  std::vector<DeviceId> born_;  ///< The devices that have been made.
  Population population_;
  Services services_;
  Links links_;
  LinkRounds link_rounds_;
  ServerRounds server_rounds_;
  Broadcasts broadcasts_;
  SimulatedHost host_;
  SimulatedLink link_;
  std::int64_t expected_contacts_ = 0;
  Meetings meetings_;
  std::int64_t rounds_ = 0;
  Time last_round_end_ = 0;
  std::set<DeviceId> never_online_;
  /// Each client with each of its servers, in order. It is made when it is first needed.
  std::vector<std::pair<DeviceId, DeviceId>> servers_by_client_;
  std::map<DeviceId, std::size_t> retired_clients_;  ///< By server.
  std::set<DeviceId> servers_without_clients_;
  std::size_t all_retired_clients_ = 0;
  /// By server, its last model that was scored, and that model with its statistics measured.
  std::map<DeviceId, std::pair<std::uint64_t, Weights>> measured_models_;
};

}  // namespace starling
