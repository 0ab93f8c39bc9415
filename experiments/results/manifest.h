#pragma once

#include <chrono>
#include <optional>

#include "experiments/config/plan/fingerprint.h"
#include "experiments/config/plan/plan.h"
#include "experiments/results/output_folder.h"
#include "experiments/run/records.h"
#include "sim/dataflow/distributed/forecast.h"

namespace starling {

/// The version of the files in an output folder. Adding a column or a key does not change it.
inline constexpr int kResultsFormat = 1;

/// How a run was made: all that depends on the machine or on wall time.
struct RunConditions {
  std::string backend;
  std::string device;
  int threads = 0;
  bool dry_run = false;
  std::chrono::system_clock::time_point started;
  double wall_seconds = 0;
  bool resumed = false;
  std::size_t runs_side_by_side = 1;
  int ranks = 1;  ///< That it was split over.
  std::vector<std::string> warnings;
};

/// What a profile says of a run besides its training.
struct RunProfile {
  std::int64_t moved_values = 0;  ///< From one rank to another.
  std::int64_t moved_bytes = 0;
  std::vector<Forecast> predictions;
};

/// How long a file was when it was written. A table that is saved again keeps its lines.
struct Extent {
  std::int64_t bytes = 0;
  std::int64_t lines = 0;  ///< Only of a table.
};
using Extents = std::map<std::string, Extent>;

/// A stored result is missing, cut short or unreadable.
class DamagedResult : public InputError {
 public:
  DamagedResult(const Location& file, const std::string& damage, const std::string& remedy)
      : InputError(file, damage + "; " + remedy), damage_(file.say(damage)) {}

  /// The message without its remedy.
  const std::string& damage() const { return damage_; }

 private:
  std::string damage_;
};

/// It is the last file that a run writes, so it also says that the others are whole.
std::string manifest_json(const Plan& plan, const std::string& id, const RunResult& result,
                          const RunConditions& how, const Extents& files);

/// What `run --profile` writes as profile.json.
std::string profile_json(const Work& work, const RunProfile& profile);

/// Words for whether a run trains, and for each optional file that it writes.
std::vector<std::string> contents_of(const Plan& plan, bool dry_run);

/// Why a run ended. Early is before its stop, and covers a run that is not ok.
enum class Ending : std::uint8_t { kAtItsStop, kAtAScore, kEarly };

/// What a later process needs from a manifest.
struct StoredManifest {
  std::string status;
  std::vector<std::string> contents;
  std::string build;
  bool dry_run = false;
  std::string fingerprint;
  std::map<std::string, std::string> inputs;
  Extents files;  ///< Empty from the first release.
  int revision = 1;
  // The first revision recorded none of these.
  Ending ending = Ending::kAtItsStop;
  std::string kind_of_round;
  std::vector<std::string> warnings, assumptions;

  bool has(const std::string& content) const { return std::ranges::count(contents, content) > 0; }
  /// Whether it has scores that another try would not improve on.
  bool is_final() const { return !dry_run && status != "failed"; }
};

/// Empty if the run did not finish. One that cannot be read is a DamagedResult.
std::optional<StoredManifest> read_manifest(const std::string& run_folder);

/// Whether the folder has a run that is final, or one whose manifest is damaged, and so may be.
bool holds_final_run(const std::string& run_folder);

/// A study's study.json.
struct StudyIndex {
  struct Run {
    std::string id;
    std::vector<std::string> swept_values;
    bool operator==(const Run&) const = default;
  };

  std::string name;
  std::vector<std::string> swept_keys;
  std::optional<double> target_accuracy;
  std::vector<Run> runs;  ///< The whole sweep's, also in a shard's folder.
  int revision = kResultsRevision;

  std::string to_json() const;
  static std::optional<StudyIndex> read(const std::string& folder);
};

/// Of the tables and models that a run has written.
Extents measure_results(const OutputFolder& folder);

enum class ResultFiles : std::uint8_t { kTables, kAll };

/// Throws a DamagedResult that names the first of a finished run's files that is missing or cut.
void require_whole(const std::string& run_folder, const StoredManifest& manifest,
                   ResultFiles which);

}  // namespace starling
