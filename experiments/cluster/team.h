#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "sim/dataflow/distributed/transport.h"

namespace starling {

/// The processes that share a study. As it stands it is a team of one.
class Team {
 public:
  virtual ~Team() = default;

  /// It comes before all that follows.
  virtual void meet_at(const std::string& /*output_folder*/) {}

  /// The leader owns the output folder, and writes the tables and the report.
  virtual bool leads() const { return true; }
  /// Among the processes on this machine.
  virtual int local_rank() const { return 0; }
  virtual int local_size() const { return 1; }
  virtual int size() const { return 1; }

  /// The leader says which runs are to do; the others pass none. Returns how many there are. Runs
  /// that go side by side are dealt as one.
  virtual std::size_t begin(std::vector<std::size_t> runs) {
    runs_ = std::move(runs);
    taken_ = 0;
    return runs_.size();
  }

  struct Turn {
    std::size_t run = 0;
    std::size_t left = 0;  ///< After it.
  };
  /// Any thread may ask.
  virtual std::optional<Turn> next() {
    const std::scoped_lock lock(mutex_);
    if (taken_ == runs_.size()) return std::nullopt;
    ++taken_;
    return Turn{runs_[taken_ - 1], runs_.size() - taken_};
  }

  /// The leader waits here for all the others.
  virtual void end() {}

  /// For a split study, in place of begin(), next() and end(): a transport with a rank for each
  /// process, or null if they have no way to talk. Once `interrupt` is set on any rank, the
  /// transport sets the leader's.
  virtual std::unique_ptr<Transport> open_transport(std::atomic<bool>& /*interrupt*/,
                                                    double /*seconds_until_lost*/) {
    return nullptr;
  }

 private:
  std::mutex mutex_;
  std::vector<std::size_t> runs_;
  std::size_t taken_ = 0;
};

}  // namespace starling
