#pragma once

#include <map>
#include <string>

#include "devices/api/strategy.h"

namespace starling {

/// A small config that `check` accepts. Its names and their parameters are drawn from the catalog.
struct RandomWorld {
  std::string yaml() const;

  /// Values in YAML, by top-level key or by `section.key`.
  std::map<std::string, std::string> keys;
  std::string strategy_name;
  Strategy strategy;
  /// Whether nothing in it magnifies rounding, so that other kernels give nearly the same weights.
  bool is_smooth = true;
};

/// Consecutive seeds take the strategies in turn, and each further pass takes the next codec.
/// A dry world may have the models that are too large to train in a test.
RandomWorld random_world(int seed, bool for_dry_run);

/// A strongly convex problem whose optimum is a fixed point of the drawn algorithm. There is none
/// for a strategy that does not train, that has an objective of its own, or that needs a model with
/// hidden layers.
std::optional<RandomWorld> convex_world(int seed);

/// The seeds of one of `parts` tests. STARLING_WORLDS, as COUNT or FIRST-LAST, replaces `usual`.
std::vector<int> world_seeds(int usual, int part, int parts);

/// This many seeds in a row have each strategy once.
int strategies_drawn();

}  // namespace starling
