#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <unordered_map>
#include "experiments/run/core_quota.h"
#include "sim/dataflow/distributed/forecast.h"
#include "sim/dataflow/executor.h"
#include "sim/dataflow/executors/windows.h"

namespace starling {

/// Where the wall time of a process went. Any thread may add to it.
class TimeProfile {
 public:
  /// The seconds and the count of each.
  using Activities = std::map<std::string, std::pair<double, std::int64_t>>;

  void add(const std::string& activity, double seconds, std::int64_t count = 1);
  /// Of one run: its wall time, the time in all its ops, and in the longest chain of them.
  void add_run(double wall, double work, double critical_path);
  /// The table shows those of the run that took the longest.
  void add_predictions(const std::string& run, std::vector<Forecast> forecasts);
  Activities activities() const;
  std::string table() const;

  double bits_per_second = 1e10;  ///< Between ranks, for the predictions.

 private:
  std::string table_of_predictions() const;

  mutable std::mutex mutex_;
  Activities activities_;
  double wall_ = 0, work_ = 0, critical_path_ = 0;
  std::string predicted_run_;
  std::vector<Forecast> predictions_;
};

/// It does nothing without a profile.
BatchTimer timer_for(TimeProfile* profile);

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A back end that takes one of the process's `cores` for each op, and may time it.
class MeteredBackend final : public BackendWrapper {
 public:
  MeteredBackend(std::unique_ptr<Backend> inner, CoreQuota* cores, TimeProfile* profile)
      : BackendWrapper(std::move(inner)), cores_(cores), profile_(profile) {}

  std::vector<std::any> run(OpCall& call) const override;
  void tell_costs_to(HistoryTaker& history) { history_ = &history; }
  void report(double wall_seconds) const;

 private:
  HistoryTaker* history_ = nullptr;
  CoreQuota* cores_;
  TimeProfile* profile_;
  mutable std::mutex mutex_;
  mutable std::map<std::uint64_t, double> chain_until_;  ///< By op.
  mutable double work_ = 0;
  mutable double critical_path_ = 0;
};

}  // namespace starling
