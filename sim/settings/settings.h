// Public API.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "sim/base/time.h"
#include "sim/settings/node.h"
#include "sim/settings/parameter.h"

namespace starling {

/// A config map that has been checked against a schema, with the defaults filled in.
class Settings {
 public:
  Settings() = default;
  /// `path` is the map's dotted key, for errors. A null node counts as an empty map.
  Settings(const Node& given, Schema schema, std::string path);

  /// Whether it has a value, given or by default.
  bool has(std::string_view name) const { return values_.find(name) != nullptr; }
  /// Whether its parameter of that name is this very one, and not a namesake that a plug-in
  /// declared.
  bool declares(const Parameter& declaration) const;
  bool is(std::string_view name, std::string_view word) const;
  /// Whether it is as it would be if it were left out.
  bool is_default(std::string_view name) const;

  bool flag(std::string_view name) const { return node(name).is("true"); }
  /// For code that serves several schemas: a flag that this one lacks is off.
  bool is_on(std::string_view name) const { return has(name) && flag(name); }
  std::int64_t integer(std::string_view name) const;
  /// An integer whose declared range fits an int.
  int count(std::string_view name) const { return static_cast<int>(integer(name)); }
  /// Also any quantity, in its base unit.
  double number(std::string_view name) const;
  /// The items of a structure that is a list, or its one value. There are none if it is unset.
  std::vector<double> numbers(std::string_view name, const Parameter& each) const;
  Time time(std::string_view name) const { return integer(name); }
  const std::string& text(std::string_view name) const { return node(name).text; }
  /// A null node, placed at this map, if it has no value.
  const Node& node(std::string_view name) const;

  std::string path(std::string_view name) const;
  /// Throws an InputError at the parameter's line: its path, then `complaint`.
  [[noreturn]] void fail(std::string_view name, const std::string& complaint) const;

  /// Every value in its standard spelling.
  const Node& resolved() const { return values_; }
  /// Records the resolved form of a structure.
  void resolve(std::string name, Node value);

 private:
  const Parameter& parameter(std::string_view name) const;

  Schema schema_;
  std::string path_;
  Node values_ = Node::map();
  Node absent_;
};

}  // namespace starling
