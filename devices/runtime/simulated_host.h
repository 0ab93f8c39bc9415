#pragma once

#include <map>

#include "devices/runtime/activity.h"
#include "devices/runtime/broadcasts.h"
#include "devices/runtime/energy_meter.h"
#include "devices/runtime/link_rounds.h"
#include "devices/runtime/links.h"
#include "devices/runtime/server_rounds.h"

namespace starling {

/// Training that all initial weights get before time 0. It takes no time and counts no steps.
struct Pretraining {
  ShardOp examples;
  TrainSettings train;
};

/// One row of metrics.csv, whose value may not have been computed yet.
struct LoggedMetric {
  Time time = 0;
  DeviceId device = kNobody;
  std::string name;
  MetricValue value;
};

/// The simulator, as the host of all a run's devices.
class SimulatedHost final : public DeviceHost {
 public:
  struct Parts {
    Services* services = nullptr;
    LinkRounds* link_rounds = nullptr;
    ServerRounds* server_rounds = nullptr;
    EnergyMeter* energy = nullptr;  ///< Null if no energy is counted.
    ModelSpace space;
    std::optional<Pretraining> pretraining;
  };

  explicit SimulatedHost(Parts parts) : parts_(std::move(parts)) {}

  /// What was logged since the last call.
  std::vector<LoggedMetric> take_metrics() { return std::exchange(metrics_, {}); }
  void on_computation(std::function<void(const Computation&)> observer) {
    observer_ = std::move(observer);
  }

  Time now() const override { return parts_.services->scheduler->now(); }
  bool wake_at(Time time, std::coroutine_handle<> task) override;
  Time computing_allowed(DeviceId device, Time needed) const override;
  void pay_for_computing(DeviceId device, Time spent, Time needed) override;
  std::uint64_t seed() const override { return parts_.services->seed; }
  /// Devices of one size share these weights.
  Weights initial_model(int size) override;
  Examples examples_of(DeviceId device, std::int64_t count) override;
  void log(DeviceId device, std::string_view name, const MetricValue& value) override;
  void count_steps(DeviceId device, std::int64_t steps) override {
    parts_.services->ledger->count_steps(device, steps);
  }
  void count_choice(DeviceId device, const Choice& choice) override {
    parts_.services->ledger->count_choice(device, choice);
  }
  Task<> finish_round(DeviceId device) override;

 private:
  Parts parts_;
  std::map<int, Weights> initial_models_;
  std::vector<LoggedMetric> metrics_;
  std::function<void(const Computation&)> observer_;
};

/// The simulated network, as all a run's devices see it.
class SimulatedLink final : public DeviceLink {
 public:
  SimulatedLink(Services& services, Links& links, LinkRounds& rounds, int full_bits)
      : services_(&services), links_(&links), rounds_(&rounds), full_bits_(full_bits) {}

  int full_bits() const override { return full_bits_; }

  void send(DeviceId from, DeviceId neighbour, const Message& message) override {
    rounds_->send(from, neighbour, message);
  }
  std::unique_ptr<OpenRequests> open_requests(DeviceId from) override {
    return links_->open_requests(from);
  }
  Task<> broadcast(DeviceId from, Message message) override {
    if (services_->broadcasts == nullptr)
      throw std::invalid_argument(
          "it broadcasts, but its ContactStrategy does not set `broadcasts`");
    return services_->broadcasts->broadcast(from, std::move(message));
  }

  const std::vector<DeviceId>& neighbours(DeviceId device) const override {
    return rounds_->neighbours(device);
  }
  const Profile& profile_of(DeviceId client) const override {
    return services_->population->at(client).profile();
  }
  bool is_online(DeviceId client) const override { return services_->presence->is_online(client); }
  Task<> wait_for_any_to_return() override { co_await services_->presence->wait_for_return(); }

 private:
  Services* services_;
  Links* links_;
  LinkRounds* rounds_;
  int full_bits_;
};

}  // namespace starling
