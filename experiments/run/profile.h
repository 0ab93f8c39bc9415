#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <unordered_map>
#include "experiments/run/core_quota.h"
#include "sim/graph/executor.h"

namespace starling {

/// Where the wall time of a process went. Any thread may add to it.
class TimeProfile {
 public:
  void add(const std::string& activity, double seconds, std::int64_t count = 1);
  /// Of one run: its wall time, the time in all its ops, and in the longest chain of them.
  void add_run(double wall, double work, double critical_path);
  std::string table() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::pair<double, std::int64_t>> activities_;
  double wall_ = 0, work_ = 0, critical_path_ = 0;
};

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A back end that takes one of the process's `cores` for each op, and may time it.
class MeteredBackend final : public Backend {
 public:
  MeteredBackend(const Backend& inner, CoreQuota* cores, TimeProfile* profile)
      : inner_(&inner), cores_(cores), profile_(profile) {}

  std::vector<std::any> run(OpCall& call) const override;
  void report(double wall_seconds) const;

 private:
  const Backend* inner_;
  CoreQuota* cores_;
  TimeProfile* profile_;
  mutable std::mutex mutex_;
  mutable std::map<std::uint64_t, double> chain_until_;  ///< By op.
  mutable double work_ = 0;
  mutable double critical_path_ = 0;
};

}  // namespace starling
