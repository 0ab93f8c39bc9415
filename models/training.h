#pragma once

#include <cstdint>
#include <functional>

#include "models/batches.h"
#include "sim/settings/registry.h"

namespace starling {

/// How gradients change weights. Each kind follows the torch.optim class of its name.
struct UpdateRule {
  enum class Kind : std::uint8_t { kSgd, kAdam };

  Kind kind = Kind::kSgd;
  double lr = 0;
  double momentum = 0;  ///< SGD's, or Adam's first beta.
  double square_decay = 0;
  double epsilon = 0;
  double clip_norm = 0;  ///< 0 is off.

  /// How many model-sized vectors its state holds.
  int state_vectors() const;
  /// What turns the first of them into the first moment in gradient units; 0 if it keeps none.
  double moment_scale() const;
  bool is_plain_sgd() const { return kind == Kind::kSgd && momentum == 0 && clip_norm == 0; }
};

/// A config's `train`.
struct TrainSettings {
  UpdateRule rule;
  double l2 = 0;
  std::int64_t batch_size = kFullBatch;
  int epochs = 1;
};

/// Gives the rule with its usual learning rate.
using OptimizerMaker = std::function<UpdateRule(const Settings&)>;
using OptimizerRegistry = Registry<OptimizerMaker>;

OptimizerRegistry builtin_optimizers();

const Schema& train_schema();
/// Reads settings checked against train_schema(), and resolves the rest of their defaults.
TrainSettings read_train(Settings& settings, const OptimizerRegistry& optimizers);

}  // namespace starling
