#include "tests/support/worlds/catalog_draws.h"

#include <algorithm>

#include "sim/io/strings.h"
#include "tests/support/files/scratch.h"

namespace starling {
namespace {

using Spellings = std::vector<std::string>;

/// What a declaration cannot tell: structures, files and scales. These are always given.
const std::map<std::string, Spellings>& values_always_given() {
  static const std::map<std::string, Spellings> values{
      {"layers.layers",
       {"[{dense: 5}, batch_norm, relu]", "[{dense: 4}, batch_norm, tanh, {dropout: 0.3}]",
        "[{conv: 3, kernel: 2}, batch_norm, relu, average_pool]",
        "[{conv: 6, kernel: 1}, {group_norm: 1}, relu, {max_pool: 2}]", "[{dense: 6}, relu]"}},
      {"layers.sizes", {"3"}},
      {"phases.phases", {"[{peers: 2, labels: [0, 1]}, {peers: 1, labels: all}]"}},
      {"file.path", {source_path("tests/data/hands.csv")}},
      {"edge-list.path", {source_path("tests/data/links.txt")}},
      {"kind of contacts trace.path", {source_path("tests/data/meetings.csv")}},
      {"trace.path", {source_path("tests/data/online.csv")}},
      {"trace.format", {"csv"}},
      {"trace.time_unit", {"s"}},
      {"levy-walk.districts", {"4"}},
      {"random-pairs.every", {"3s", "5s"}},
      {"sequence.duration", {"2s", "4s"}},
      {"area", {"[40m, 40m]"}},
      {"speed", {"4m/s"}},
      {"mean_on", {"9s"}},
      {"mean_off", {"3s"}},
      {"levy-walk.range", {"15m"}},
      {"random-waypoint.range", {"15m"}},
      {"examples", {"1", "5", "7"}},
      {"validation_examples", {"6"}},
      {"grow_at", {"[2]"}},
      {"updates", {"2", "3"}},
      {"buffer", {"1", "3"}},
      {"server_steps", {"3"}},
      {"factor_a", {"0.weight"}},
      {"factor_b", {"1.weight"}},
      {"ranks", {"[1, 2]", "[2]"}},
      {"top-k.share", {"0.1", "0.5"}},
      {"random-k.share", {"0.1", "0.5"}}};
  return values;
}

const Spellings* always_given(const Names& names, const Description& entry,
                              const std::string& key) {
  for (const std::string& place :
       {text("{} {}.{}", names.kind(), entry.name, key), text("{}.{}", entry.name, key), key}) {
    if (values_always_given().contains(place)) return &values_always_given().at(place);
  }
  return nullptr;
}

}  // namespace

const Description& CatalogDraws::entry(const Names& names, const Spellings& left_out) {
  while (true) {
    const Description& drawn =
        names.descriptions()[random_.below(std::ssize(names.descriptions()))];
    if (std::ranges::count(left_out, drawn.name) == 0) return drawn;
  }
}

CatalogDraws::Keys CatalogDraws::keys(const Names& names, const Description& entry) {
  Keys drawn{{names.name_key(), '"' + entry.name + '"'}};
  for (const Parameter& parameter : names.parameters_of(entry)) {
    const bool is_required = parameter.fallback == kRequired;
    if (const Spellings* options = always_given(names, entry, parameter.name)) {
      drawn[parameter.name] = pick(*options);
    } else if (const std::string any = value(parameter); any.empty() && is_required) {
      throw std::logic_error(
          text("add {}.{} to values_always_given()", entry.name, parameter.name));
    } else if (!any.empty() && (is_required || one_in(3))) {
      drawn[parameter.name] = any;
    }
  }
  return drawn;
}

/// Empty for a type whose values cannot be made up.
std::string CatalogDraws::value(const Parameter& parameter) {
  const auto within_range = [&](double number) {
    return text("{}", std::clamp(number, parameter.range.min, parameter.range.max));
  };
  const std::optional<long double> usual = parse_number(parameter.fallback);
  switch (parameter.type) {
    case Type::kFlag:
      return pick({"true", "false"});
    case Type::kChoice:
      return pick(parameter.words);
    case Type::kInteger:
      return within_range(1.0 + static_cast<double>(random_.below(4)));
    case Type::kNumber:
      return within_range(usual.value_or(0) > 0 ? static_cast<double>(*usual) / 2 : 0.5);
    case Type::kTime:
      return pick({"2s", "12s"});
    default:
      return "";
  }
}

std::string CatalogDraws::as_map(const Keys& keys) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : keys) pairs.push_back(text("{}: {}", key, value));
  return "{" + joined(pairs) + "}";
}

}  // namespace starling
