#pragma once

#include <string>
#include <vector>

#include "tests/support/experiment.h"

namespace starling {

/// A strategy of the catalog, with what it needs to run in kCommonWorld.
struct StrategyInWorld {
  std::string name;
  const Strategy* strategy = nullptr;
  Assignments assignments;
};

/// Six devices with a model of three sizes, and no strategy, contacts or stop.
inline constexpr const char* kCommonWorld = R"(
data: {name: synthetic, features: 4, classes: 3, examples: 120, test_examples: 30, local_test: 0.25}
model: {name: layers, layers: [{dense: 6}, relu], sizes: 3}
train: {lr: 0.05, batch_size: 5}
devices: {count: 6, step_time: 100ms}
network: {precision: float64}
runtime: {dtype: float64}
)";

/// Each strategy of the catalog, which must outlive them.
std::vector<StrategyInWorld> every_strategy(const Catalog& catalog);

/// A model whose first two matrices are a pair for flexlora.
extern const Assignments kLowRankModel;

Assignments operator+(Assignments first, const Assignments& second);
/// Whether `check` takes it.
bool is_accepted(Experiment& experiment, const Assignments& assignments);

}  // namespace starling
