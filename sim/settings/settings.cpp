#include "sim/settings/settings.h"

#include <algorithm>

#include "sim/io/strings.h"

namespace starling {
namespace {

/// What other tools call our keys. Edit distance would not find these.
std::string usual_meaning(const std::string& key, const std::vector<std::string>& valid) {
  const std::vector<std::pair<std::string, std::string>> synonyms{
      {"learning_rate", "lr"},  {"weight_decay", "l2"}, {"local_epochs", "epochs"},
      {"dataset", "data"},      {"clients", "devices"}, {"algorithm", "strategy"},
      {"num_rounds", "rounds"}, {"file", "path"},       {"type", "kind"},
      {"name", "kind"},         {"kind", "name"}};
  for (const auto& [theirs, ours] : synonyms) {
    if (std::ranges::find(valid, ours) != valid.end() &&
        suggest(key, {theirs}).starts_with("did you mean")) {
      return ours;
    }
  }
  return key;
}

}  // namespace

Settings::Settings(const Node& given, Schema schema, std::string path)
    : schema_(std::move(schema)), path_(std::move(path)) {
  values_.where = absent_.where = given.where;
  std::vector<std::string> names;
  names.reserve(schema_.size());
  for (const Parameter& parameter : schema_) names.push_back(parameter.name);
  const std::string owner = path_.empty() ? "the config" : path_;
  if (!given.is_map() && !given.is_null()) {
    throw InputError(given.where, starling::text("{} is {}, but must be a map with keys from: {}",
                                                 owner, quote(to_flow_yaml(given)), joined(names)));
  }
  for (const Node& item : given.items) {
    if (std::ranges::find(names, item.key) != names.end()) continue;
    throw InputError(item.where, starling::text("{} has no key {}; {}", owner, quote(item.key),
                                                suggest(usual_meaning(item.key, names), names)));
  }
  for (const Parameter& parameter : schema_) {
    const std::string key = this->path(parameter.name);
    if (const Node* value = given.find(parameter.name)) {
      values_.set(parameter.name, checked(parameter, *value, key)).is_inert = false;
    } else if (parameter.fallback == kRequired) {
      throw InputError(given.where, key + " is missing. " + parameter.help);
    } else if (!parameter.fallback.empty()) {
      values_.set(parameter.name,
                  checked(parameter, Node::scalar(parameter.fallback, given.where), key));
    }
    if (parameter.is_inert_by_default && has(parameter.name) && is_default(parameter.name))
      values_.find(parameter.name)->is_inert = true;
  }
}

bool Settings::declares(const Parameter& declaration) const {
  const auto found = std::ranges::find(schema_, declaration.name, &Parameter::name);
  return found != schema_.end() && found->reader == declaration.reader;
}

bool Settings::is(std::string_view name, std::string_view word) const {
  return node(name).is(word);
}

bool Settings::is_default(std::string_view name) const {
  if (!has(name)) return true;
  const Parameter& declared = parameter(name);
  if (declared.fallback.empty() || declared.fallback == kRequired) return false;
  return is(name, checked(declared, Node::scalar(declared.fallback), path(name)).text);
}

std::int64_t Settings::integer(std::string_view name) const {
  return static_cast<std::int64_t>(magnitude(parameter(name), node(name)));
}

double Settings::number(std::string_view name) const {
  return static_cast<double>(magnitude(parameter(name), node(name)));
}

const Node& Settings::node(std::string_view name) const {
  if (const Node* value = values_.find(name)) return *value;
  parameter(name);  // A misspelled name must not pass for an unset one.
  return absent_;
}

std::string Settings::path(std::string_view name) const {
  return (path_.empty() ? "" : path_ + ".") + std::string(name);
}

void Settings::fail(std::string_view name, const std::string& complaint) const {
  throw InputError(node(name).where, path(name) + " " + complaint);
}

const Parameter& Settings::parameter(std::string_view name) const {
  const auto found = std::ranges::find(schema_, name, &Parameter::name);
  if (found == schema_.end()) throw std::logic_error(path(name) + " is not a declared parameter");
  return *found;
}

void Settings::resolve(std::string name, Node value) {
  values_.set(std::move(name), std::move(value));
  // In the schema's order whether it was given or not, since a run's id is a hash of this.
  std::ranges::stable_sort(values_.items, {},
                           [this](const Node& item) { return &parameter(item.key); });
}

std::vector<double> Settings::numbers(std::string_view name, const Parameter& each) const {
  std::vector<double> all;
  if (!has(name)) return all;
  for (const Node& item : node(name).is_list() ? node(name).items : std::vector{node(name)})
    all.push_back(read_number(each, item, path(name)));
  return all;
}

}  // namespace starling
