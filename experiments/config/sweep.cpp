#include "experiments/config/sweep.h"

#include <algorithm>
#include <set>
#include <utility>

#include "experiments/config/yaml_reader.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

Node parse_assignment(const std::string& assignment) {
  const Location where{"--set " + assignment};
  const std::size_t equals = assignment.find('=');
  if (equals == std::string::npos || trimmed(assignment.substr(equals + 1)).empty()) {
    throw InputError(where, "write it as key=value, such as train.lr=0.1; key=null removes a key");
  }
  Node value = parse_yaml(assignment.substr(equals + 1), where);
  value.key = trimmed(std::string_view(assignment).substr(0, equals));
  return value;
}

Node& list_item(Node& list, const std::string& step, const Node& value) {
  const std::int64_t index = parse_integer(step).value_or(-1);
  if (index < 0 || index >= std::ssize(list.items)) {
    throw InputError(value.where,
                     text("{} is a list of {}, so a number from 0 to {} must follow "
                          "it, not {}",
                          list.key, list.items.size(), std::ssize(list.items) - 1, quote(step)));
  }
  return list.items[index];
}

void open_as_map(Node& node, const Location& where) {
  if (node.is_map()) return;
  Node map = Node::map(node.is_null() ? where : node.where);
  map.key = node.key;
  if (node.is_scalar()) {
    const bool named_by_kind = node.key == "contacts" || node.key == "partition";
    map.set(named_by_kind ? "kind" : "name", node);
  }
  node = std::move(map);
}

}  // namespace

void set_dotted(Node& root, const std::string& key, const Node& value) {
  const std::vector<std::string> steps = split(key, '.');
  if (std::ranges::count(steps, "") > 0 || steps.size() > 16) {
    throw InputError(value.where, quote(key) + " is not a dotted key, such as train.lr");
  }
  Node* node = &root;
  for (const std::string& step : steps) {
    if (node->is_list()) {
      node = &list_item(*node, step, value);
      continue;
    }
    if (step == "0" && node->key == "devices") continue;  // A single group is also group 0.
    open_as_map(*node, value.where);
    Node* child = node->find(step);
    if (value.is_null() && (child == nullptr || &step == &steps.back())) {
      node->erase(step);
      return;
    }
    node = child != nullptr ? child : &node->set(step, {});
  }
  std::string own_key = node->key;
  *node = value;
  node->key = std::move(own_key);
}

Sweep::Sweep(Node config, const std::vector<std::string>& assignments)
    : base_(std::move(config)), axes_(Node::map()) {
  if (!base_.is_map()) {
    throw InputError(base_.where, base_.is_null()
                                      ? "the config is empty"
                                      : "a config is a map of keys, such as 'strategy: gossip'");
  }
  if (const Node* sweep = base_.find("sweep")) axes_ = *sweep;
  base_.erase("sweep");

  std::vector<Node> others;
  for (const std::string& written : assignments) {
    const Node assignment = parse_assignment(written);
    if (assignment.key == "sweep") {
      axes_ = assignment;
    } else if (assignment.key.starts_with("sweep.")) {
      open_as_map(axes_, assignment.where);
      const std::string key = assignment.key.substr(std::string_view("sweep.").size());
      axes_.set(key, assignment);
      if (assignment.is_null()) axes_.erase(key);
    } else {
      others.push_back(assignment);
    }
  }
  if (!axes_.is_map() && !axes_.is_null()) {
    throw InputError(axes_.where, "sweep must map dotted keys to lists, as in 'seed: [0, 1, 2]'");
  }
  for (const Node& assignment : others) assign(assignment);
  check_axes();
}

void Sweep::assign(const Node& assignment) {
  axes_.erase(assignment.key);
  const bool inside = std::ranges::any_of(
      axes_.items, [&](const Node& axis) { return assignment.key.starts_with(axis.key + "."); });
  if (inside) {
    inside_swept_values_.push_back(assignment);
  } else {
    set_dotted(base_, assignment.key, assignment);
  }
}

void Sweep::check_axes() {
  for (const Node& axis : axes_.items) {
    if (!axis.is_list() || axis.items.empty()) {
      throw InputError(axis.where,
                       text("sweep.{} must be a list of values; a nested key is dotted, "
                            "as in 'train.lr: [0.1, 0.01]'",
                            axis.key));
    }
    std::set<std::string> seen;
    for (const Node& value : axis.items) {
      if (seen.insert(to_flow_yaml(value)).second) continue;
      throw InputError(value.where, text("sweep.{} lists {} twice", axis.key, to_flow_yaml(value)));
    }
    runs_ *= axis.items.size();
    if (runs_ > kMaxRuns) {
      throw InputError(axis.where, text("the sweep is past the limit of {} runs", kMaxRuns));
    }
  }
}

std::vector<std::string> Sweep::keys() const {
  std::vector<std::string> keys;
  keys.reserve(axes_.items.size());
  for (const Node& axis : axes_.items) keys.push_back(axis.key);
  return keys;
}

std::vector<Node> Sweep::values(std::size_t run) const {
  std::vector<Node> values(axes_.items.size());
  for (std::size_t i = values.size(); i-- > 0;) {
    const Node& axis = axes_.items[i];
    values[i] = axis.items[run % axis.items.size()];
    values[i].key = axis.key;
    run /= axis.items.size();
  }
  return values;
}

Node Sweep::config(std::size_t run) const {
  std::vector<Node> assignments = values(run);
  assignments.insert(assignments.end(), inside_swept_values_.begin(), inside_swept_values_.end());
  // Outer keys first, or `strategy` would wipe out `strategy.exchanges`.
  std::ranges::stable_sort(assignments, {},
                           [](const Node& value) { return std::ranges::count(value.key, '.'); });
  Node config = base_;
  for (const Node& value : assignments) set_dotted(config, value.key, value);
  return config;
}

}  // namespace starling
