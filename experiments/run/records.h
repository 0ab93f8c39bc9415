#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "devices/api/tally.h"
#include "devices/runtime/activity.h"
#include "devices/runtime/energy_meter.h"
#include "models/privacy/privacy.h"
#include "models/scoring/scores.h"
#include "sim/contacts/contact_times.h"
#include "sim/network/traffic.h"

namespace starling {

/// A run's running totals at one instant.
struct Totals {
  Time time = 0;
  std::int64_t rounds = 0;
  std::int64_t contacts = 0;
  std::int64_t contacts_used = 0;
  std::int64_t contact_records = 0;
  std::int64_t steps = 0;
  double flops = 0;
  Traffic traffic;
  std::optional<EnergyMeter::Account> energy;
  std::optional<double> staleness;  ///< The mean, over the updates that a server has applied.
  std::set<NoisySums> noisy_sums;   ///< Those that each unit of data may be in.
};

/// Of the model that a device would use, on the examples that it holds out.
struct PersonalScores {
  std::optional<double> accuracy;
  double loss = 0;
  std::int64_t examples = 0;
};

struct DeviceRecord {
  DeviceId id = kNobody;
  std::int64_t steps = 0;
  double flops = 0;
  NodeTraffic traffic;
  /// There may be millions of rows, so they keep no room for scores. These are null if there are
  /// none, and valid only while a Recorder hears of the evaluation.
  const Scores* test = nullptr;
  const Scores* validation = nullptr;
  std::optional<EnergyMeter::Account> energy;
  std::optional<double> battery;
  bool online = true;
  std::shared_ptr<const PersonalScores> personal;
};

/// The scores are empty in a dry run, or if no device is evaluated.
struct Evaluation {
  Totals totals;
  std::vector<DeviceRecord> devices;
  std::optional<Scores> mean;
  std::optional<double> accuracy_min;
  std::optional<double> accuracy_max;
  std::optional<Scores> validation;
  std::optional<double> consensus_distance;
  std::vector<std::optional<Scores>> groups;  ///< The mean for each of the plan's label groups.
  /// By column, what only some runs measure: the personal scores of all devices, the scores of
  /// groups of devices, and epsilon. The count of the devices that are `evaluated` is here too.
  std::map<std::string, double> extras;
};

/// What a strategy logged. A computed value is empty in a dry run, or if it was not finite.
struct Metric {
  Time time = 0;
  DeviceId device = kNobody;
  std::string_view name;
  std::optional<double> value;
};

enum class Status : std::uint8_t { kOk, kDiverged, kFailed };

inline const char* name_of(Status status) {
  if (status == Status::kOk) return "ok";
  return status == Status::kDiverged ? "diverged" : "failed";
}

struct RunResult {
  Status status = Status::kOk;
  std::string error;
  Totals totals;
  std::optional<Scores> scores;  ///< Of the last evaluation, if the run got there.
  std::optional<Scores> validation;
  std::optional<std::pair<std::string, double>> main_score;  ///< Its column and its last value.
  std::map<std::string, double> best;  ///< Of accuracy and of the main score, over all evaluations.
  std::map<std::string, double> extras;  ///< As in the last Evaluation.
};

/// Hears what happens in a run.
class Recorder {
 public:
  virtual ~Recorder() = default;

  /// Transfers come as they end, which may be well ahead of the evaluations.
  virtual void record(const Transfer& transfer) = 0;
  virtual void record(const ContactRecord& contact) = 0;
  virtual void record(const Computation& computation) = 0;
  virtual void record(const Evaluation& evaluation) = 0;
  virtual void record(const Metric& metric) = 0;
  /// At the end of a run that went well.
  virtual void record(DeviceId device, const Tally& tally) = 0;
  virtual void record(DeviceId device, int size, const std::vector<double>& weights) = 0;
  virtual void record(const ContactTimes& times) = 0;
  virtual void record(const Outcomes& outcomes, const std::vector<Activity>& by_node) = 0;
  /// Only the transfers and contacts that these count happened: the run turned out to have failed
  /// by then.
  virtual void keep_only(const Totals& totals) = 0;
};

}  // namespace starling
