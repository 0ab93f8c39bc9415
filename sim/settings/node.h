// Public API.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/errors.h"

namespace starling {

/// A piece of a config that remembers where it was written.
struct Node {
  enum class Kind : std::uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string key;  ///< Set on the items of a map.
  std::string text;
  bool is_string = false;  ///< A scalar that is text even if it looks like a number.
  bool is_inert = false;   ///< See Parameter::is_inert_by_default.
  std::vector<Node> items;
  Location where;

  static Node scalar(std::string text, Location where = {});
  static Node string(std::string text, Location where = {});
  static Node list(std::vector<Node> items = {}, Location where = {});
  static Node map(Location where = {});

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind == Kind::kScalar; }
  bool is_list() const { return kind == Kind::kList; }
  bool is_map() const { return kind == Kind::kMap; }
  bool is(std::string_view word) const { return is_scalar() && text == word; }

  /// A map's item, or null.
  const Node* find(std::string_view name) const;
  Node* find(std::string_view name);
  /// Adds or replaces a map's item.
  Node& set(std::string name, Node value);
  void erase(std::string_view name);
};

/// YAML on one line. Scalars are spelled so that YAML 1.1 and 1.2 readers agree on them.
std::string to_flow_yaml(const Node& node);
/// A whole YAML document.
/// Each run of a sweep is written out, and yaml-cpp's emitter takes ten times as long.
std::string to_yaml(const Node& node);

}  // namespace starling
