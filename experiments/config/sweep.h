#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "sim/settings/node.h"

namespace starling {

/// Replaces the whole value at a dotted key; a null value removes the key. A list is indexed by
/// number, and a bare name on the way becomes a map of that name.
void set_dotted(Node& root, const std::string& key, const Node& value);

/// A config with its `--set` options and its `sweep`: one config for each run.
class Sweep {
 public:
  static constexpr std::size_t kMaxRuns = 100'000;

  /// `assignments` are "key=value". One that sets a swept key ends the sweep over that key.
  Sweep(Node config, const std::vector<std::string>& assignments);

  std::size_t size() const { return runs_.size(); }
  const std::vector<std::string>& keys() const { return keys_; }
  /// The run's value for each key; null for one that its `together` entry leaves out. The last key
  /// varies fastest.
  std::vector<Node> values(std::size_t run) const;
  Node config(std::size_t run) const;

 private:
  void assign(const Node& assignment);
  void read_axes();
  void list_runs();
  std::vector<Node> assignments(std::size_t combination) const;

  Node base_;
  Node axes_;
  Node exclusions_;
  std::vector<std::vector<Node>> entries_;  ///< For each axis, maps of the keys that it sets.
  std::vector<std::string> keys_;
  std::vector<Node> inside_swept_values_;  ///< Assignments to apply after the sweep's own.
  std::vector<std::size_t> runs_;          ///< The combinations that are not excluded.
};

}  // namespace starling
