#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/privacy/accountant.h"
#include "models/task_metrics.h"
#include "sim/time.h"

namespace starling {

/// What a run's results depend on besides its config.
struct Provenance {
  std::string fingerprint;                    ///< A hash of all that decides the results.
  std::map<std::string, std::string> inputs;  ///< The SHA-256 of each file, by path.
  std::vector<std::string> plugins;           ///< The paths of those that it uses.
  std::string plugin_hashes;
};

/// A config's `evaluate`, and whom it covers.
struct EvaluationPlan {
  Time every = kNever;
  std::optional<std::int64_t> every_rounds;
  std::vector<std::pair<std::string, Labels>> label_groups;
  std::optional<bool> measure_consensus;
  std::vector<DeviceId> evaluated;  ///< In order.
  bool lists_unevaluated_devices = true;
  TaskMetrics metrics;
  double local_test = 0;  ///< The share of its examples that each device holds out.

  bool is_evaluated(DeviceId id) const { return std::ranges::binary_search(evaluated, id); }
};

/// How a run reports its privacy. What devices need of it is in WorldPlan.
struct AccountingPlan {
  Accounting accounting;
  std::optional<double> target;  ///< The ε that the noise is calibrated to, if it is not given.
};

/// A config's `stop`.
struct StopPlan {
  Time time = kNever;  ///< As given, or else the end of the contacts.
  std::optional<std::int64_t> rounds;
  std::map<std::string, double> scores;  ///< By column. Reaching any one of them ends the run.
};

/// The keys of `runtime` that are settled only once the machine is known. Empty means `auto`.
struct RuntimeWishes {
  std::optional<bool> batch;
  std::optional<double> batch_memory;
  std::optional<int> side_by_side;
  std::optional<int> threads;
  std::optional<double> memory_limit;
  std::optional<std::string> spill;
  Time rank_timeout = 0;

  // These say how the study is shared out.
  int processes_here = 1;          ///< On this machine. They divide its memory.
  int split_ranks = 1;             ///< Each holds a part of the run's models.
  std::vector<std::string> cards;  ///< Of this process. Each takes a run, or is a rank.

  int cards_here() const { return std::max(static_cast<int>(cards.size()), 1); }
};

/// A config's `output`.
struct OutputPlan {
  bool transfers = false;
  bool contacts = false;
  bool timeline = false;
  bool tensorboard = false;
  bool replay = false;
  bool models = false;
  bool partition = false;
  std::optional<double> target;  ///< Of the main metric.
  Time checkpoint_every = 0;
  std::int64_t most_final_state = 0;  ///< In bytes. A larger one is not kept.
};

}  // namespace starling
