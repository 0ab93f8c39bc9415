// Public API.
#pragma once

#include <map>

#include "devices/api/device_setup.h"
#include "devices/api/host.h"
#include "devices/api/safeguard.h"

namespace starling {

/// Who a device is, and what it can know and note without computing or sending.
class Participant {
 public:
  explicit Participant(const DeviceSetup& setup);
  Participant(const Participant&) = delete;
  Participant& operator=(const Participant&) = delete;

  DeviceId id() const { return id_; }
  bool is_server() const { return is_server_; }
  const Profile& profile() const { return profile_; }
  const Weights& model() const { return model_; }
  int size() const { return model_.size; }
  const Architecture& architecture() const { return *model_.space->architecture; }
  const Layout& layout() const { return model_.layout(); }
  /// The labels that it is scored on.
  const Labels& goal() const { return goal_; }
  /// Its strategy's parameters.
  const Settings& settings() const { return *settings_; }
  const SharedChoices& choices() const { return *choices_; }
  /// How often it has crashed before.
  int life() const { return life_; }
  bool has_crashed() const { return has_crashed_; }

  Time now() const { return host_->now(); }
  Task<> pause(Time span) const;
  /// A new random stream each time, which no other device or purpose shares. `purpose` is a
  /// literal.
  RandomKey draw_key(std::string_view purpose);

  /// Adds a row to metrics.csv. It costs nothing, and never waits for a LazyNumber.
  void log_metric(std::string_view name, const MetricValue& value) { host_->log(id_, name, value); }
  /// Counts a choice for choices.csv.
  void note(const Choice& choice);
  const Tally& tally() const { return tally_; }

  /// Waits, in wall time, for a number that it must react to. See Strategy::reads_values.
  double read_number(const LazyNumber& number) const { return read_numbers(number).front(); }
  /// The same for all the numbers of a tensor, a model or a value that holds a list of them.
  std::vector<double> read_numbers(const Weights& numbers) const;
  std::vector<double> read_numbers(const LazyNumber& numbers) const;
  /// Starts computing a number that will be read later. One wait then serves many devices.
  void request_number(const LazyNumber& number) const;

  DeviceHost& host() const { return *host_; }
  Safeguard& safeguard() const { return *safeguard_; }

 protected:
  ~Participant() = default;
  /// Ends this life. Its successor carries on its tally and its random streams.
  void end_life(Participant& successor);

  Weights model_;
  Profile profile_;
  Tally tally_;

 private:
  DeviceId id_;
  int life_;
  bool is_server_;
  bool has_crashed_ = false;
  DeviceHost* host_;
  Safeguard* safeguard_;
  const SharedChoices* choices_;
  const Settings* settings_;
  Labels goal_;
  std::map<std::string_view, std::int64_t> keys_drawn_;
};

}  // namespace starling
