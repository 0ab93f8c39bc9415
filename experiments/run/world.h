#pragma once

#include <functional>
#include <memory>

#include "devices/runtime/meetings.h"
#include "devices/runtime/server_links.h"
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

  /// Schedules the first contacts, and the server.
  void start();

  std::int64_t rounds() const { return rounds_; }
  Totals totals() const;
  /// A guess at how much of the run is over, from 0 to 1.
  double progress() const;

 private:
  std::unique_ptr<Device> make_device(DeviceId id);
  ContactSchedule contacts_to_play();

  const Plan* plan_;
  Scheduler scheduler_;
  Network network_;
  Graph graph_;
  Services services_;
  Population population_;
  ServerLinks links_;
  std::int64_t expected_contacts_ = 0;
  Meetings meetings_;
  Server* server_ = nullptr;
  std::int64_t rounds_ = 0;
};

}  // namespace starling
