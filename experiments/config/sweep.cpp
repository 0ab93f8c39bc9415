#include "experiments/config/sweep.h"

#include <algorithm>
#include <set>
#include <utility>

#include <map>
#include "experiments/config/yaml_reader.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

Node parse_assignment(const std::string& assignment) {
  // Every node of the value holds a copy of its location, and every message repeats it.
  constexpr std::size_t kLongestShown = 200;
  const std::size_t equals = assignment.find('=');
  const Location where{"--set " + (assignment.size() <= kLongestShown
                                       ? assignment
                                       : assignment.substr(0, std::min(equals, kLongestShown)))};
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
    const bool named_by_kind =
        node.key == "contacts" || node.key == "availability" || node.key == "partition";
    map.set(named_by_kind ? "kind" : "name", node);
  }
  node = std::move(map);
}

/// A bare name also stands for any map of that name.
bool is_instance_of(const Node& value, const Node& wanted) {
  const Node* name = value.find(value.find("kind") != nullptr ? "kind" : "name");
  return to_flow_yaml(value) == to_flow_yaml(wanted) || (name != nullptr && wanted.is(name->text));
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
  if (const Node* exclusions = axes_.find("exclude")) exclusions_ = *exclusions;
  axes_.erase("exclude");
  read_axes();
  for (const Node& assignment : others) assign(assignment);
  for (const std::vector<Node>& axis : entries_) {
    for (const Node& entry : axis) {
      for (const Node& value : entry.items) {
        if (std::ranges::count(keys_, value.key) == 0) keys_.push_back(value.key);
      }
    }
  }
  list_runs();
}

void Sweep::read_axes() {
  std::map<std::string, std::string> axis_of;
  for (const Node& axis : axes_.items) {
    const bool together = axis.key.starts_with("together");
    if (!axis.is_list() || axis.items.empty()) {
      throw InputError(axis.where, text("sweep.{} must be a list of values; a nested key is "
                                        "dotted, as in 'train.lr: [0.1, 0.01]'",
                                        axis.key));
    }
    std::set<std::string> seen;
    std::vector<Node>& entries = entries_.emplace_back();
    for (const Node& value : axis.items) {
      if (!seen.insert(to_flow_yaml(value)).second)
        throw InputError(value.where,
                         text("sweep.{} lists {} twice", axis.key, to_flow_yaml(value)));
      if (together && !value.is_map())
        throw InputError(
            value.where,
            text("sweep.{} must list maps, such as {{strategy: gossip, contacts: ring}}",
                 axis.key));
      Node& entry = entries.emplace_back(together ? value : Node::map());
      if (!together) entry.set(axis.key, value);
      for (const Node& item : entry.items) {
        if (axis_of.emplace(item.key, axis.key).first->second != axis.key)
          throw InputError(item.where, item.key + " is swept twice");
      }
    }
  }
}

void Sweep::assign(const Node& assignment) {
  bool inside = false;
  for (std::vector<Node>& entries : entries_) {
    std::set<std::string> seen;
    for (Node& entry : entries) {
      entry.erase(assignment.key);
      for (const Node& value : entry.items)
        inside = inside || assignment.key.starts_with(value.key + ".");
    }
    std::erase_if(entries,
                  [&](const Node& entry) { return !seen.insert(to_flow_yaml(entry)).second; });
  }
  if (inside) {
    inside_swept_values_.push_back(assignment);
  } else {
    set_dotted(base_, assignment.key, assignment);
  }
  // An exclusion that names this key now holds whatever the other keys are, or never.
  std::erase_if(exclusions_.items, [&](const Node& exclusion) {
    const Node* wanted = exclusion.find(assignment.key);
    return wanted != nullptr &&
           (exclusion.items.size() == 1 || !is_instance_of(assignment, *wanted));
  });
  for (Node& exclusion : exclusions_.items) exclusion.erase(assignment.key);
}

void Sweep::list_runs() {
  std::size_t combinations = 1;
  for (const std::vector<Node>& entries : entries_) {
    combinations *= entries.size();
    if (combinations > kMaxRuns)
      throw InputError(axes_.where, text("the sweep is past the limit of {} runs", kMaxRuns));
  }
  if (!exclusions_.is_null() &&
      (!exclusions_.is_list() || !std::ranges::all_of(exclusions_.items, &Node::is_map))) {
    throw InputError(exclusions_.where,
                     "sweep.exclude must list maps, such as {strategy: local, train.lr: 0.1}");
  }
  std::vector<bool> is_used(exclusions_.items.size());
  for (std::size_t combination = 0; combination < combinations; ++combination) {
    Node values = Node::map();
    values.items = assignments(combination);
    const auto matches = [&](const Node& wanted) {
      return values.find(wanted.key) != nullptr && is_instance_of(*values.find(wanted.key), wanted);
    };
    bool is_excluded = false;
    for (std::size_t i = 0; i < is_used.size(); ++i) {
      if (std::ranges::all_of(exclusions_.items[i].items, matches)) is_used[i] = is_excluded = true;
    }
    if (!is_excluded) runs_.push_back(combination);
  }
  for (std::size_t i = 0; i < is_used.size(); ++i) {
    if (!is_used[i])
      throw InputError(exclusions_.items[i].where, "this exclusion matches no run of the sweep");
  }
  if (runs_.empty()) throw InputError(exclusions_.where, "sweep.exclude leaves no run");
}

std::vector<Node> Sweep::assignments(std::size_t combination) const {
  std::vector<Node> all;
  for (std::size_t i = entries_.size(); i-- > 0; combination /= entries_[i].size()) {
    const Node& entry = entries_[i][combination % entries_[i].size()];
    all.insert(all.begin(), entry.items.begin(), entry.items.end());
  }
  return all;
}

std::vector<Node> Sweep::values(std::size_t run) const {
  Node given = Node::map();
  given.items = assignments(runs_.at(run));
  std::vector<Node> values;
  for (const std::string& key : keys_)
    values.push_back(given.find(key) != nullptr ? *given.find(key) : Node{.key = key});
  return values;
}

Node Sweep::config(std::size_t run) const {
  std::vector<Node> changes = assignments(runs_.at(run));
  changes.insert(changes.end(), inside_swept_values_.begin(), inside_swept_values_.end());
  // Outer keys first, or `strategy` would wipe out `strategy.exchanges`.
  std::ranges::stable_sort(changes, {},
                           [](const Node& value) { return std::ranges::count(value.key, '.'); });
  Node config = base_;
  for (const Node& value : changes) set_dotted(config, value.key, value);
  return config;
}

}  // namespace starling
