// Public API.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "models/spec/layout.h"

namespace starling {

/// Some of a model's tensors. A set means the same tensors at every size of the model.
struct ParameterSet {
  /// Those whose name matches a pattern such as `classifier.*`. The names are those of a saved
  /// model. A pattern that matches none is a std::invalid_argument.
  static ParameterSet named(const Layout& layout, const std::vector<std::string>& patterns);
  /// The tensors of the last layer to run that has trained ones.
  static ParameterSet last_layer(const Layout& layout);
  /// All the tensors of its batch norms, and of any other layer that keeps a running mean.
  static ParameterSet batch_norms(const Layout& layout);

  /// All the model's other tensors.
  ParameterSet complement(const Layout& layout) const;
  bool empty() const { return blocks.empty(); }
  bool contains(int block) const { return std::ranges::binary_search(blocks, block); }
  /// How many of the model's trained numbers are not in the set.
  std::int64_t trained_outside(const Layout& layout) const;

  std::vector<int> blocks;  ///< Places in Layout::blocks, in rising order.
};

}  // namespace starling
