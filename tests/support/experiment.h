#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "experiments/catalog.h"
#include "experiments/config/plan/plan.h"
#include "tests/support/files/scratch.h"
#include "tests/support/files/table.h"
#include "tests/support/worlds/extensions.h"

namespace starling {

using Assignments = std::vector<std::string>;

/// Every file of an output folder, by its path there.
struct Results {
  std::map<std::string, std::string> files;

  static Results in_folder(const std::string& folder);

  Table table(const std::string& name) const { return Table(files.at(name + ".csv")); }
  /// From the last row of summary.csv.
  double total(const std::string& column) const { return table("summary").number(column); }
  /// The one file whose path ends with `ending`.
  const std::string& file(const std::string& ending) const;
  /// A number from a profile.json, of the one run or of the run whose id is given.
  double profiled(const std::string& key, const std::string& run = "") const;
  /// Without manifests and resolved configs, which record the threads and the wall time.
  std::map<std::string, std::string> numbers() const;
};

/// A config in a folder of its own, run as `starling run` would, with `--set` assignments.
class Experiment {
 public:
  /// Tests may share a config among strategies as the runs of a sweep do. Idle keys are then left
  /// out.
  enum Keys : std::uint8_t { kOwnKeys, kSharedKeys };

  explicit Experiment(const std::string& yaml, Keys keys = kOwnKeys)
      : config_(folder.write("test.yaml", yaml)), keys_(keys) {}
  static std::unique_ptr<Experiment> from_file(const std::string& path);

  /// Of the first run.
  Plan plan(const Assignments& assignments = {});
  Results dry_run(const Assignments& assignments = {}) const;
  /// Only tests that link LibTorch can call these three.
  Results run(const Assignments& assignments = {}, int threads = 1) const;
  /// Split over ranks that are threads of this process.
  Results run_on_ranks(int ranks, const Assignments& assignments = {}, int threads_each = 1) const;
  /// A device's last weights.
  std::vector<double> trained(const std::string& device, Assignments assignments = {});

  Scratch folder;
  bool is_profiled = false;
  Catalog catalog = extended_catalog();

  Results run_with(const Compute& compute, const Assignments& assignments, int threads = 1,
                   const std::string& device = "cpu", bool split = false) const;
  const std::string& path() const { return config_; }

 private:
  Assignments without_idle_keys(Assignments assignments) const;

  std::string config_;
  Keys keys_;
};

}  // namespace starling
