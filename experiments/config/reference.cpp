#include "experiments/config/reference.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include "experiments/config/devices/device_table.h"
#include "experiments/config/schemas.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using SchemaJson = nlohmann::ordered_json;

SchemaJson link_to(const std::string& definition) {
  return {{"$ref", "#/definitions/" + definition}};
}

SchemaJson value_schema(const Parameter& parameter) {
  static const std::map<std::string, std::string> definitions{
      {"data", "datasets"},        {"model", "models"},           {"strategy", "strategies"},
      {"optimizer", "optimizers"}, {"schedule", "schedules"},     {"uplink", "codecs"},
      {"downlink", "codecs"},      {"aggregator", "aggregators"}, {"selection", "selectors"},
      {"partition", "partitions"}, {"contacts", "contacts"},      {"availability", "availability"},
      {"train", "train"}};
  if (parameter.type == Type::kStructure)
    return definitions.contains(parameter.name) ? link_to(definitions.at(parameter.name))
                                                : SchemaJson::object();
  SchemaJson forms = SchemaJson::array();
  if (!parameter.words.empty()) forms.push_back({{"enum", parameter.words}});
  if (parameter.type == Type::kFlag ||
      (parameter.type == Type::kChoice && std::ranges::count(parameter.words, "true") > 0)) {
    forms.push_back({{"type", "boolean"}});
  } else if (parameter.type == Type::kInteger || parameter.type == Type::kNumber) {
    SchemaJson number{{"type", parameter.type == Type::kInteger ? "integer" : "number"}};
    if (std::isfinite(parameter.range.min))
      number[parameter.range.open_min ? "exclusiveMinimum" : "minimum"] = parameter.range.min;
    if (std::isfinite(parameter.range.max))
      number[parameter.range.open_max ? "exclusiveMaximum" : "maximum"] = parameter.range.max;
    forms.push_back(number);
    forms.push_back(
        {{"type", "string"}, {"pattern", "^[0-9.]+[eE][-+]?[0-9]+$"}});  // As YAML 1.1 reads 1e-3.
  } else if (parameter.type != Type::kChoice) {
    forms.push_back({{"type", "string"}});
    forms.push_back(parameter.type == Type::kText ? SchemaJson{{"type", "number"}}
                                                  : SchemaJson{{"const", 0}});
  }
  return {{"anyOf", forms}};
}

SchemaJson map_schema(const Schema& schema, bool may_vary = false) {
  const SchemaJson varied{
      {"type", "object"},
      {"propertyNames",
       {{"enum",
         {"cycle", "choice", "uniform", "normal", "lognormal", "file", "column", "unit"}}}}};
  SchemaJson map{
      {"type", "object"}, {"properties", SchemaJson::object()}, {"additionalProperties", false}};
  for (const Parameter& parameter : schema) {
    SchemaJson forms = SchemaJson::array({value_schema(parameter)});
    if (may_vary) forms.push_back(varied);
    map["properties"][parameter.name] = {{"description", parameter.help}, {"anyOf", forms}};
  }
  return map;
}

SchemaJson choice_schema(const Names& names) {
  SchemaJson forms = SchemaJson::array();
  for (const Description& entry : names.descriptions()) {
    const SchemaJson name{{"enum", std::set{entry.name, slug(entry.name)}},
                          {"description", entry.summary}};
    SchemaJson map = map_schema(names.parameters_of(entry));
    map["properties"][names.name_key()] = name;
    if (names.kind() == "data set") map["properties"]["format"] = name;
    forms.push_back(name);
    forms.push_back(map);
  }
  return {{"anyOf", forms}};
}

std::string markdown_table(const Schema& schema) {
  if (schema.empty()) return "";
  std::string table = "| Key | Default | Meaning |\n|---|---|---|\n";
  for (const Parameter& parameter : schema) {
    const bool has_default = !parameter.fallback.empty() && parameter.fallback != kRequired;
    const std::string takes =
        parameter.type == Type::kStructure ? "" : text(" Takes {}.", accepted_values(parameter));
    table += text("| `{}` | {} | {}{} |\n", parameter.name,
                  has_default ? "`" + parameter.fallback + "`" : parameter.fallback, parameter.help,
                  takes);
  }
  return table + '\n';
}

}  // namespace

std::vector<Description> config_sections() {
  constexpr int kSizesOfDefaultModel = 10;
  std::vector<Description> sections{
      {.name = "config", .parameters = top_schema()},
      {.name = "train", .parameters = train_schema()},
      {.name = "devices",
       .summary = "Sizes are given here for 2nn; other models have other ranges.",
       .parameters = device_group_schema(kSizesOfDefaultModel)}};
  for (const auto& [name, schema] : section_schemas()) {
    sections.push_back({.name = name, .parameters = schema});
  }
  return sections;
}

std::string json_schema(const Catalog& catalog) {
  SchemaJson schema = map_schema(top_schema());
  schema["$schema"] = "http://json-schema.org/draft-07/schema#";
  schema["title"] = "Starling config";
  for (const auto& [word, names] : catalog.kinds())
    schema["definitions"][word] = choice_schema(*names);
  schema["definitions"]["train"] = map_schema(train_schema());
  constexpr int kMostSizes = 100;
  schema["definitions"]["group"] = map_schema(device_group_schema(kMostSizes), true);
  schema["properties"]["devices"]["anyOf"] =
      SchemaJson::array({link_to("group"), {{"type", "array"}, {"items", link_to("group")}}});
  for (const auto& [name, section] : section_schemas())
    schema["properties"][name]["anyOf"] = SchemaJson::array({map_schema(section)});
  return schema.dump(1) + '\n';
}

std::string markdown_reference(const Catalog& catalog) {
  std::string page =
      "# Reference\n\nMade by `starling describe --all` from the parameters' declarations.\n\n## "
      "Config keys\n\n";
  const auto add = [&](const Description& entry) {
    page += text("### {}\n\n", entry.name);
    if (!entry.summary.empty())
      page +=
          entry.summary + (entry.source.empty() ? "" : " Source: " + entry.source + ".") + "\n\n";
    page += markdown_table(entry.parameters);
  };
  for (const Description& section : config_sections()) add(section);
  for (const auto& [word, names] : catalog.kinds()) {
    const Schema shared = names->parameters_of({});
    if (names->descriptions().empty()) continue;
    page += text("## {}\n\n{}{}", word, shared.empty() ? "" : "All of these also take:\n\n",
                 markdown_table(shared));
    for (const Description& entry : names->descriptions()) add(entry);
  }
  page.pop_back();
  return page;
}

}  // namespace starling
