// Public API.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "models/data/task.h"
#include "models/spec/function.h"
#include "models/spec/layout.h"
#include "models/training/batches.h"
#include "models/training/schedule.h"
#include "sim/settings/registry.h"

namespace starling {

/// How gradients change weights. Each kind but the servers' follows its torch.optim class.
struct UpdateRule {
  /// That of a plug-in follows from its name. See add_optimizer().
  enum class Kind : std::uint16_t { kSgd, kAdam, kAdadelta, kServerAdam, kServerYogi, kRmsProp };
  enum class Precision : std::uint8_t {
    kFull,
    kHalf,   ///< Weights and state are rounded to float16 after each step.
    kMixed,  ///< Gradients are float16, under a loss scale that adapts.
  };

  /// The tensors that match a pattern have this share of `lr`.
  struct RateShare {
    std::string pattern;
    double share = 1;
    bool operator==(const RateShare&) const = default;
  };

  Kind kind = Kind::kSgd;
  double lr = 0;
  double momentum = 0;  ///< SGD's, or Adam's first beta.
  bool nesterov = false;
  double square_decay = 0;
  double epsilon = 0;
  double weight_decay = 0;  ///< Decoupled from the gradient.
  double clip_norm = 0;     ///< 0 is off.
  Schedule schedule;
  Precision precision = Precision::kFull;
  double first_scale = 0;
  double growth_interval = 0;
  /// A gradient's entry for a running statistic is the statistic minus the batch's. This much of
  /// it is applied, whatever the kind. Optimizer::apply sets it by what it is given.
  double statistics_rate = kStatisticsRate;
  int own_state_vectors = 0;  ///< Of a plug-in's rule.
  double own_moment_scale = 0;
  std::vector<std::uint64_t> own_arguments;
  std::vector<RateShare> rate_shares;  ///< There are none if all tensors have the same rate.

  /// With PyTorch's defaults.
  static UpdateRule adam(double lr) {
    return {.kind = Kind::kAdam, .lr = lr, .momentum = 0.9, .square_decay = 0.999, .epsilon = 1e-8};
  }

  /// How many model-sized vectors its state holds.
  int state_vectors() const;
  /// What turns the first of them into the first moment in gradient units; 0 if it keeps none.
  double moment_scale() const;
  bool is_plain_sgd() const {
    return kind == Kind::kSgd && momentum == 0 && clip_norm == 0 && rate_shares.empty();
  }
  /// The place in `rate_shares` of the longest pattern that matches a tensor's name, if any does.
  std::optional<std::size_t> rate_of(const std::string& tensor) const;
  /// At the constant rate that the schedule gives a federated round.
  UpdateRule in_round(std::int64_t round) const;
  /// For SGD from a fresh state: how many plain steps move as far as these, on a constant gradient.
  double effective_steps(std::int64_t steps) const;
  bool operator==(const UpdateRule&) const = default;
};

/// Traces a loss of a model's output and the targets, which are its two inputs.
using LossMaker = std::function<SharedFunction(const Function::Input& output,
                                               const Function::Input& targets, TaskKind task)>;

using LossRegistry = Registry<LossMaker>;

/// A config's `train`.
struct TrainSettings {
  UpdateRule rule;
  double l2 = 0;
  std::int64_t batch_size = kFullBatch;
  int epochs = 1;
  std::optional<std::int64_t> steps;  ///< In place of `epochs`.
  bool has_momentum_key = false;  ///< `momentum` is above 0, whether or not the optimizer reads it.
  bool drops_last = false;
  bool keeps_optimizer = false;
  double label_smoothing = 0;
  std::vector<double> class_weights;
  bool balances_classes = false;    ///< Each device works out its weights from its own labels.
  const LossMaker* loss = nullptr;  ///< In place of the task's. The catalog owns it.

  /// Whether devices train on anything but the plain loss of the task.
  bool changes_loss() const {
    return label_smoothing > 0 || !class_weights.empty() || balances_classes || loss != nullptr;
  }
  Batches batches(RandomKey key = 0, std::int64_t first = 0, std::int64_t count = 1) const {
    return {key, batch_size, first, count, 1, drops_last};
  }
  std::int64_t steps_in_a_round(std::int64_t steps_per_epoch) const {
    return steps.value_or(epochs * steps_per_epoch);
  }
  bool operator==(const TrainSettings&) const = default;
};

/// Gives the rule with its usual learning rate.
using OptimizerMaker = std::function<UpdateRule(const Settings&)>;
using OptimizerRegistry = Registry<OptimizerMaker>;

OptimizerRegistry builtin_optimizers();

const Schema& train_schema();
/// Reads settings checked against train_schema(), and resolves the rest of their defaults.
TrainSettings read_train(Settings& settings, const OptimizerRegistry& optimizers,
                         const ScheduleRegistry& schedules, const LossRegistry& losses);

}  // namespace starling
