// Public API.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "sim/settings/node.h"

namespace starling {

enum class Type : std::uint8_t {
  kFlag,
  kInteger,
  kNumber,
  kTime,
  kRate,
  kBytes,
  kDistance,
  kSpeed,
  kEnergy,
  kPower,
  kCompute,
  kText,
  kPath,
  kChoice,     ///< One of `words`.
  kStructure,  ///< Checked by whoever declares it.
};

/// As a fallback: the user must give the parameter.
inline constexpr const char* kRequired = "(required)";
/// As a fallback: the parameter may be left out, and then has no value.
inline constexpr const char* kUnset = "";

struct Range {
  double min = 0;
  double max = std::numeric_limits<double>::infinity();
  bool open_min = false;
  bool open_max = false;
};

constexpr Range from_to(double min, double max) { return {min, max}; }
/// For Parameter::words.
std::vector<std::string> one_of(const auto&... words) { return {std::string(words)...}; }

inline constexpr Range kNoRange;
inline constexpr Range kPositiveShare{.max = 1, .open_min = true};
inline constexpr Range kProperShare{.max = 1, .open_min = true, .open_max = true};
inline constexpr Range kPositive{.open_min = true};
inline constexpr Range kShare{.max = 1};
inline constexpr Range kBelowOne{.max = 1, .open_max = true};
inline constexpr Range kCount{.min = 1, .max = 1e9};
inline constexpr Range kAnyNumber{.min = -std::numeric_limits<double>::infinity()};

/// One config key, declared once. Validation, defaults and `describe` all read this.
struct Parameter {
  std::string name;
  Type type = Type::kText;
  std::string fallback;
  std::string help;
  Range range;
  std::vector<std::string> words;  ///< The choices, or words allowed in place of a number.
  /// The shared code that reads it for many entries of a registry, if any. This tells it from a
  /// plug-in's parameter of the same name.
  std::string reader;
  /// With its default, a run is what it would be if the key did not exist. That value then counts
  /// for no run's id, so adding the key moves none. The default of such a key must never change.
  bool is_inert_by_default = false;
};

using Schema = std::vector<Parameter>;

/// Both schemas; a parameter of `extra` replaces one of the same name.
Schema operator+(Schema base, const Schema& extra);

/// `value` in its standard spelling, or an InputError. `path` is its dotted key.
Node checked(const Parameter& parameter, const Node& value, const std::string& path);
/// A checked value in the base unit of its type. "unlimited" is infinity.
long double magnitude(const Parameter& parameter, const Node& value);
/// Checks `value`, and gives its magnitude.
double read_number(const Parameter& parameter, const Node& value, const std::string& path);
/// What the parameter accepts, such as "a whole number from 1 to 10".
std::string accepted_values(const Parameter& parameter);

}  // namespace starling
