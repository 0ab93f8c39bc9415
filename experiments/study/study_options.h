// Public API.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiments/run/profile.h"
#include "sim/settings/node.h"

namespace starling {

/// What the command line says about a study.
struct StudyOptions {
  struct Shard {
    std::size_t index = 0;
    std::size_t count = 1;
  };

  std::string config_path;
  std::vector<std::string> assignments;
  std::optional<std::string> out;
  std::optional<int> threads;
  std::optional<std::string> device;
  bool dry_run = false;
  bool force = false;
  bool resume = false;
  bool report = true;
  std::optional<Shard> shard;  ///< Takes the runs whose number is `index`, modulo `count`.
  TimeProfile* profile = nullptr;
  std::optional<Node> config;  ///< In place of the file at `config_path`.
  /// If the default folder is taken, the results go to NAME-2, NAME-3 and so on, and `resume` goes
  /// on with the last of those.
  bool numbers_folders = false;
  /// For rebuild_results(): the report shows only the settings that match these, each KEY=VALUE.
  std::vector<std::string> only;
  /// For rebuild_results(): the figures get a panel for each value of this key.
  std::optional<std::string> facet;
  /// Each run is spread over all the team's processes, or in a team of one over all its GPUs.
  bool split = false;
  /// Those that were raised before the study began, and that concern all its runs.
  std::vector<std::string> warnings;
};

}  // namespace starling
