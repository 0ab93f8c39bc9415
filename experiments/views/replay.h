#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "experiments/results/stored_study.h"

namespace starling {

/// The most that one replay holds.
struct ReplayLimits {
  std::size_t devices = 1'000;
  std::size_t places = 120'000;  ///< Devices times frames.
  std::size_t scores = 24'000;   ///< Devices times evaluations.
  std::size_t transfers = 12'000;
};

/// Where the shown devices are at some instants, which are called frames.
struct ReplayMovement {
  static constexpr int kAbsent = -1;

  /// Their ids, in an order in which the first ones are a fair sample too.
  std::vector<int> devices;
  std::vector<std::int64_t> frames_ms;
  /// A place is so many units east and north of the origin.
  std::array<double, 2> origin_m{};
  double unit_m = 1;
  /// For each device, the two numbers of its place at each frame.
  std::vector<std::vector<int>> places;

  bool operator==(const ReplayMovement&) const = default;
};

/// A message that a shown device sent. Its ends are indices of ReplayMovement::devices.
struct ReplayTransfer {
  static constexpr int kNotShown = -1;
  static constexpr int kEveryone = -2;

  std::int64_t start_ms = 0;
  std::int64_t duration_ms = 0;
  int from = 0;
  int to = 0;
  int outcome = 0;  ///< An Outcome.
};

/// A bounded sample of a run whose devices move.
struct Replay {
  static constexpr const char* kFile = "replay.json.gz";

  /// Throws an InputError if the file is damaged.
  static Replay read(const std::string& path);
  void write(const std::string& path) const;

  /// Leaves out whatever is over the limits.
  void thin(const ReplayLimits& limits);
  /// These two are apart because the runs of one seed often share their movement.
  std::string movement_json() const;
  std::string activity_json() const;

  ReplayMovement movement;
  double range_m = 0;
  std::string metric;
  std::vector<std::int64_t> evaluations_ms;
  /// For each evaluation, the main score of each shown device, or NaN.
  std::vector<std::vector<double>> scores;
  /// In random order, so that the first ones are a fair sample too.
  std::vector<ReplayTransfer> transfers;
  /// How many the whole run had.
  std::int64_t all_devices = 0;
  std::int64_t all_evaluations = 0;
  std::int64_t all_transfers = 0;
};

/// The report's replay of some of these runs, each with its name, as HTML that has its own heading,
/// style and script. It is empty if no run has moving devices.
std::string replay_section(const std::vector<std::pair<std::string, const StoredRun*>>& runs);

}  // namespace starling
