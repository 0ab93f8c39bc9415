#pragma once

#include <optional>
#include <vector>

#include "models/data/dataset.h"

namespace starling {

/// Which examples give each other away, and so must not be on both sides of a split.
struct Kinship {
  /// For each example, the first one with the same features, which is mostly itself. Rows that are
  /// equal by chance, as in a table of few and coarse columns, are not copies.
  ExampleIds first_copy;
  /// If examples are windows: those of each recording, in the order of time.
  std::vector<ExampleIds> streams;
  int overlap = 0;  ///< So many windows on each side of one share a part of it.
};

/// `overlap` is as in Dataset. Each of the users has one recording.
Kinship find_kinship(const Split& examples, std::optional<int> overlap);

}  // namespace starling
