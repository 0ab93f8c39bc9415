#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "models/spec/safetensors.h"
#include "tests/support/experiment.h"

namespace starling {

using SavedModels = std::map<std::string, StoredWeights>;

using Files = std::map<std::string, std::string>;

/// The bytes of the saved models by device, since other settings give a run another folder.
Files models_of(const Results& results);
testing::AssertionResult are_equal(const Files& some, const Files& others);

/// It may be of a group's own architecture.
StoredWeights saved_model(const std::string& bytes, const Architecture& architecture,
                          const std::string& name);
/// Runs it, and gives the models that it saves, by the name of their node.
SavedModels saved_models(Experiment& experiment, const Assignments& assignments);

/// Whether a strategy learns from models in evaluation mode, which rightly read their statistics.
bool has_teachers(const std::string& strategy);

/// Training never reads running statistics. So if a run starts with `large` ones, its trained
/// numbers can differ only where a norm, a distance or a codec has seen those.
void expect_training_to_ignore_statistics(Experiment& experiment, const Assignments& assignments,
                                          double large);

}  // namespace starling
