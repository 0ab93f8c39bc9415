#pragma once

#include <string>
#include <utility>
#include <vector>

#include "devices/strategy.h"
#include "models/architecture.h"
#include "models/data/dataset.h"
#include "models/data/partition.h"
#include "models/training.h"
#include "sim/codes.h"
#include "sim/contacts/contacts.h"

namespace starling {

/// The ways that numbers travel. They are described here, and chosen by bit depth.
Registry<Codec> builtin_codecs();

/// Everything that a config can name. Add to it before reading any config.
struct Catalog {
  StrategyRegistry strategies = builtin_strategies();
  ModelRegistry models = builtin_models();
  OptimizerRegistry optimizers = builtin_optimizers();
  Registry<Codec> codecs = builtin_codecs();
  DatasetRegistry datasets = builtin_datasets();
  PartitionRegistry partitions = builtin_partitions();
  ContactRegistry contacts = builtin_contacts();

  /// Each registry under the word that `starling list` takes.
  std::vector<std::pair<std::string, const Names*>> kinds() const {
    return {{"strategies", &strategies}, {"models", &models},     {"optimizers", &optimizers},
            {"codecs", &codecs},         {"datasets", &datasets}, {"partitions", &partitions},
            {"contacts", &contacts}};
  }
};

}  // namespace starling
