// Public API.
#pragma once

#include "devices/api/delivery.h"
#include "devices/api/selection.h"
#include "devices/api/strategy.h"
#include "models/codecs/compression.h"
#include "models/data/partitions/partition.h"
#include "models/ops/aggregation.h"
#include "models/program/layout_builder.h"
#include "models/spec/architecture.h"
#include "models/training/training.h"
#include "sim/churn/availability.h"
#include "sim/network/radio_model.h"

namespace starling {

/// A library that has added to a catalog.
struct LoadedPlugin {
  std::string path;
  std::string sha256;
  std::vector<std::string> names;  ///< Those that it added, in slug form.
  std::string unseen_input;        ///< Something that it depends on, and that its hash leaves out.
};

/// Everything that a config can name. Add to it before reading any config.
struct Catalog {
  StrategyRegistry strategies = as_built_in(builtin_strategies());
  ModelRegistry models = as_built_in(builtin_models());
  OptimizerRegistry optimizers = as_built_in(builtin_optimizers());
  ScheduleRegistry schedules = as_built_in(builtin_schedules());
  CodecRegistry codecs = as_built_in(builtin_codecs());
  AggregatorRegistry aggregators = as_built_in(builtin_aggregators());
  DatasetRegistry datasets = as_built_in(builtin_datasets());
  PartitionRegistry partitions = as_built_in(builtin_partitions());
  ContactRegistry contacts = as_built_in(builtin_contacts());
  AvailabilityRegistry availability = as_built_in(builtin_availability());
  std::string plugins;  ///< Any text here becomes part of every run's id.
  /// Each is an input of the runs that use one of its names, so a changed one gives those other
  /// ids.
  std::vector<LoadedPlugin> loaded_plugins;
  std::vector<DeliveryStage> stages = builtin_delivery_stages();
  SelectorRegistry selectors = as_built_in(builtin_selectors());
  RadioRegistry radios = as_built_in(builtin_radios());
  LossRegistry losses{"loss"};  ///< See loss_from().

  /// Adds a stage of delivery for all strategies, which gain its parameters. At their defaults,
  /// those move no run's id.
  void add_stage(DeliveryStage stage) {
    for (Parameter& parameter : stage.parameters) parameter.is_inert_by_default = true;
    strategies.add_shared(stage.parameters);
    stages.push_back(std::move(stage));
  }

  /// Each registry under the word that `starling list` takes.
  std::vector<std::pair<std::string, const Names*>> kinds() const {
    return {{"strategies", &strategies}, {"models", &models},
            {"optimizers", &optimizers}, {"schedules", &schedules},
            {"codecs", &codecs},         {"aggregators", &aggregators},
            {"datasets", &datasets},     {"partitions", &partitions},
            {"contacts", &contacts},     {"availability", &availability},
            {"selectors", &selectors},   {"radios", &radios},
            {"losses", &losses}};
  }
};

}  // namespace starling
