#pragma once

#include "devices/strategy.h"
#include "models/aggregation.h"
#include "models/architecture.h"
#include "models/compression.h"
#include "models/data/partition.h"
#include "models/training.h"
#include "sim/churn/availability.h"

namespace starling {

/// A library that has added to a catalog.
struct LoadedPlugin {
  std::string path;
  std::string sha256;
  std::vector<std::string> names;  ///< Those that it added, in slug form.
};

/// Everything that a config can name. Add to it before reading any config.
struct Catalog {
  StrategyRegistry strategies = builtin_strategies();
  ModelRegistry models = builtin_models();
  OptimizerRegistry optimizers = builtin_optimizers();
  ScheduleRegistry schedules = builtin_schedules();
  CodecRegistry codecs = builtin_codecs();
  AggregatorRegistry aggregators = builtin_aggregators();
  DatasetRegistry datasets = builtin_datasets();
  PartitionRegistry partitions = builtin_partitions();
  ContactRegistry contacts = builtin_contacts();
  AvailabilityRegistry availability = builtin_availability();
  std::string plugins;  ///< Any text here becomes part of every run's id.
  /// Each is an input of the runs that use one of its names, so a changed one gives those other
  /// ids.
  std::vector<LoadedPlugin> loaded_plugins;

  /// Each registry under the word that `starling list` takes.
  std::vector<std::pair<std::string, const Names*>> kinds() const {
    return {{"strategies", &strategies}, {"models", &models},
            {"optimizers", &optimizers}, {"schedules", &schedules},
            {"codecs", &codecs},         {"aggregators", &aggregators},
            {"datasets", &datasets},     {"partitions", &partitions},
            {"contacts", &contacts},     {"availability", &availability}};
  }
};

}  // namespace starling
