#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/privacy/accountant.h"
#include "models/scoring/task_metrics.h"
#include "sim/base/time.h"

namespace starling {

/// What a run's results depend on besides its config.
struct Provenance {
  std::string fingerprint;                    ///< A hash of all that decides the results.
  std::map<std::string, std::string> inputs;  ///< The SHA-256 of each file, by path.
  std::vector<std::string> plugins;           ///< The paths of those that it uses.
  std::string plugin_hashes;
  std::string unseen_input;  ///< If the fingerprint leaves something out, words that say what.
};

/// Clients that would use one server's model, and have the same goal and group.
struct Audience {
  DeviceId server = kNobody;
  Labels goal;
  int group = 0;
  std::vector<DeviceId> devices;
};

/// A config's `evaluate`, and whom it covers.
struct EvaluationPlan {
  enum class Over : std::uint8_t { kJoined, kOnline, kAll };

  Time every = kNever;
  std::optional<std::int64_t> every_rounds;
  std::vector<std::pair<std::string, Labels>> label_groups;
  std::optional<bool> measure_consensus;
  /// The nodes whose own models are scored, in order. A server is one if its model is whole.
  std::vector<DeviceId> evaluated;
  std::vector<Audience> audiences;
  bool lists_clients_scores = false;  ///< They say more than the server's own.
  std::vector<int> scored_groups;     ///< Of devices. It is empty unless there are several.
  Over over = Over::kJoined;
  std::vector<Time> first_appearances;  ///< By device. It is empty if all are there from the start.
  bool lists_unevaluated_devices = true;
  TaskMetrics metrics;
  std::string common_metric;  ///< The main one of the scores on the test set that all share.
  std::vector<std::string> further_tests;  ///< The names in data.tests.
  double local_test = 0;  ///< The share of its examples that each device holds out.

  std::string column_of_group(int group) const {
    return "group_" + std::to_string(group) + "_" + common_metric;
  }
  /// Each further test has a column for each of these.
  std::vector<std::string> scores_of_further_tests() const {
    std::vector<std::string> scores{common_metric};
    for (const char* usual : {"accuracy", "loss"}) {
      if (usual != common_metric && metrics.has(usual)) scores.emplace_back(usual);
    }
    return scores;
  }
  std::vector<std::string> columns_of_further_tests() const {
    std::vector<std::string> columns;
    for (const std::string& name : further_tests) {
      for (const std::string& score : scores_of_further_tests())
        columns.push_back(name + "_" + score);
    }
    return columns;
  }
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

/// The bytes that a run holds at its peak, beside the program and the data.
struct MemoryUse {
  double control = 0;      ///< In the control plane.
  double working = 0;      ///< For the largest op or batch, with the values that it reads.
  double idle = 0;         ///< In the other values, which may wait on disk.
  double of_a_thread = 0;  ///< What each further thread may add.
  bool is_of_whole_run = false;
  double made = 0;    ///< In all the values that ops gave, whether or not they were alive together.
  double widest = 0;  ///< In the results of ops at one depth, which threads can all compute ahead.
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
  std::optional<MemoryUse> rehearsed;

  // These say how the study is shared out.
  int processes_here = 1;         ///< On this machine. They divide its memory.
  int split_ranks = 1;            ///< Each holds a part of the run's models.
  std::vector<std::string> gpus;  ///< Of this process. Each takes a run, or is a rank.

  int gpus_here() const { return std::max(static_cast<int>(gpus.size()), 1); }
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
