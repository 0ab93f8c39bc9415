#include "sim/settings/parameter.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>

#include "sim/io/strings.h"
#include "sim/io/units.h"

namespace starling {
namespace {

std::optional<Dimension> dimension_of(Type type) {
  switch (type) {
    case Type::kTime:
      return Dimension::kTime;
    case Type::kRate:
      return Dimension::kRate;
    case Type::kBytes:
      return Dimension::kBytes;
    case Type::kDistance:
      return Dimension::kDistance;
    case Type::kSpeed:
      return Dimension::kSpeed;
    case Type::kEnergy:
      return Dimension::kEnergy;
    case Type::kPower:
      return Dimension::kPower;
    case Type::kCompute:
      return Dimension::kCompute;
    default:
      return std::nullopt;
  }
}

std::optional<long double> parse(Type type, const std::string& string) {
  if (const auto dimension = dimension_of(type)) {
    const auto amount = parse_quantity(string, *dimension);
    return amount && type == Type::kTime ? std::round(*amount) : amount;
  }
  const auto number = parse_number(string);
  if (type == Type::kInteger && number && (*number != std::floor(*number) || *number >= 0x1p63L)) {
    return std::nullopt;
  }
  return number;
}

bool within(const Range& range, long double value) {
  const auto rounded = static_cast<double>(value);
  return (range.open_min ? rounded > range.min : rounded >= range.min) &&
         (range.open_max ? rounded < range.max : rounded <= range.max);
}

std::string range_text(const Range& range) {
  if (std::isinf(range.min)) return "";
  const std::string low = text("{} {:.10g}", range.open_min ? "above" : "at least", range.min);
  if (std::isinf(range.max)) return ", " + low;
  if (!range.open_min && !range.open_max) {
    return text(" from {:.10g} to {:.10g}", range.min, range.max);
  }
  return text(", {} and {} {:.10g}", low, range.open_max ? "below" : "at most", range.max);
}

std::string absolute_path(const Node& value) {
  namespace fs = std::filesystem;
  const bool from_file = value.where.line > 0;
  const fs::path base = from_file ? fs::path(value.where.source).parent_path() : fs::path();
  std::error_code error;
  const fs::path whole = fs::absolute(base / value.text);
  const fs::path tidy = fs::weakly_canonical(whole, error);
  return (error ? whole : tidy).string();
}

std::optional<Node> checked_flag(const Node& value) {
  const std::string word = lower_case(value.text);
  if (word == "true" || word == "yes" || word == "on") return Node::scalar("true", value.where);
  if (word == "false" || word == "no" || word == "off") return Node::scalar("false", value.where);
  return std::nullopt;
}

std::optional<Node> checked_scalar(const Parameter& parameter, const Node& value) {
  for (const std::string& word : parameter.words) {
    if (lower_case(value.text) == lower_case(word)) return Node::string(word, value.where);
  }
  if (value.text.empty() || parameter.type == Type::kChoice) return std::nullopt;
  if (parameter.type == Type::kText) return Node::string(value.text, value.where);
  if (parameter.type == Type::kPath) return Node::string(absolute_path(value), value.where);
  if (parameter.type == Type::kFlag) return checked_flag(value);
  const auto amount = parse(parameter.type, value.text);
  if (!amount || !within(parameter.range, *amount)) return std::nullopt;
  if (parameter.type == Type::kInteger) {
    return Node::scalar(std::to_string(static_cast<std::int64_t>(*amount)), value.where);
  }
  return Node::scalar(value.text, value.where);
}

/// Other tools write "all of them" as 1.0, which as a count would mean only one.
bool looks_like_a_share(const Parameter& parameter, const Node& value) {
  if (parameter.type != Type::kInteger || std::ranges::count(parameter.words, "all") == 0)
    return false;
  const auto number = parse_number(value.text);
  return number && *number > 0 && *number <= 1 && value.text.find('.') != std::string::npos;
}

std::string kind_text(const Parameter& parameter) {
  if (const auto dimension = dimension_of(parameter.type)) {
    const Range& range = parameter.range;
    // A time's bounds are in nanoseconds, which a reader would not guess.
    if (parameter.type == Type::kTime && range.min > 0 && std::isinf(range.max))
      return text("{}, at least {}s", describe(*dimension), seconds_text(std::llround(range.min)));
    return describe(*dimension) + range_text(range);
  }
  switch (parameter.type) {
    case Type::kFlag:
      return "true or false";
    case Type::kInteger:
      return "a whole number" + range_text(parameter.range);
    case Type::kNumber:
      return "a number" + range_text(parameter.range);
    case Type::kPath:
      return "a path";
    default:
      return "text";
  }
}

}  // namespace

Schema operator+(Schema base, const Schema& extra) {
  for (const Parameter& parameter : extra) {
    const auto same = std::ranges::find(base, parameter.name, &Parameter::name);
    (same == base.end() ? base.emplace_back() : *same) = parameter;
  }
  return base;
}

Node checked(const Parameter& parameter, const Node& value, const std::string& path) {
  if (value.is_null()) {
    throw InputError(value.where, path + " has no value; give one or remove the key");
  }
  if (parameter.type == Type::kStructure) return value;
  if (looks_like_a_share(parameter, value)) {
    throw InputError(value.where, text("{} is {}, which looks like a share, but it is a count: "
                                       "write a whole number without a point, or all. {}",
                                       path, value.text, parameter.help));
  }
  const std::optional<Node> result =
      value.is_scalar() ? checked_scalar(parameter, value) : std::nullopt;
  if (!result) {
    throw InputError(value.where, text("{} is {}, but must be {}", path,
                                       quote(value.is_scalar() ? value.text : to_flow_yaml(value)),
                                       accepted_values(parameter)));
  }
  if (parameter.type == Type::kTime && parse(Type::kTime, result->text) > kLongestTime) {
    throw InputError(value.where, path + " is past the limit of 100 years");
  }
  return *result;
}

long double magnitude(const Parameter& parameter, const Node& value) {
  if (value.is("unlimited")) return std::numeric_limits<long double>::infinity();
  if (const auto amount = parse(parameter.type, value.text)) return *amount;
  throw std::logic_error(parameter.name + " was read as a number, but is " + quote(value.text));
}

double read_number(const Parameter& parameter, const Node& value, const std::string& path) {
  return static_cast<double>(magnitude(parameter, checked(parameter, value, path)));
}

std::string accepted_values(const Parameter& parameter) {
  if (parameter.type == Type::kChoice) return "one of " + joined(parameter.words);
  if (parameter.words.empty()) return kind_text(parameter);
  return kind_text(parameter) + ", or " + joined(parameter.words);
}

}  // namespace starling
