#pragma once

#include <optional>
#include <set>
#include "sim/settings/parameter.h"

namespace starling {

/// A swarm config that remembers which of its values were used, and gathers notes about the others.
class SwarmSource {
 public:
  static constexpr int kLargestSize = 100;

  explicit SwarmSource(const Node& root) : root_(&root) {}

  const Node& root() const { return *root_; }
  /// By a path such as "hyperparams/decay", from `within` or the top. Null if it is not there.
  const Node* peek(const std::string& path, const Node* within = nullptr) const;
  /// The same, and counts it as carried over.
  const Node* take(const std::string& path, const Node* within = nullptr);
  const Node& require(const std::string& path);
  std::optional<double> number(const std::string& path, const Node* within = nullptr);
  int count(const std::string& path, int least = 1);
  /// A model's size or a device's power. One above `largest` becomes that, with a note.
  int size(const Node& given, int largest = kLargestSize);
  /// As YAML.
  std::string flow(const std::string& path) { return to_flow_yaml(require(path)); }

  void note(const Node& about, const std::string& message);
  /// Those so far, then one for each value that was not taken.
  std::vector<std::string> all_notes();

 private:
  void note_unused(const Node& node, const std::string& path);

  const Node* root_;
  std::set<const Node*> used_;
  std::vector<std::string> notes_;
};

}  // namespace starling
