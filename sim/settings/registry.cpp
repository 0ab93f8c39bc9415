#include "sim/settings/registry.h"

#include <algorithm>

#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {

Names::Names(std::string kind, std::string name_key, Schema shared)
    : kind_(std::move(kind)), name_key_(std::move(name_key)), shared_(std::move(shared)) {}

const Description* Names::find(std::string_view name) const {
  const std::string wanted = slug(name);
  for (const Description& description : descriptions_) {
    if (slug(description.name) == wanted) return &description;
  }
  return nullptr;
}

std::size_t Names::add_description(Description description) {
  const std::string name = slug(description.name);
  if (std::ranges::count(added_, name) > 0)
    throw std::invalid_argument(text("the {} {} is already registered", kind_, description.name));
  added_.push_back(name);
  for (std::size_t place = 0; place < descriptions_.size(); ++place) {
    if (slug(descriptions_[place].name) != name) continue;
    log_warning(text("an extension's {} {} replaces the built-in one", kind_, description.name));
    descriptions_[place] = std::move(description);
    return place;
  }
  descriptions_.push_back(std::move(description));
  return descriptions_.size() - 1;
}

std::pair<std::size_t, Settings> Names::read(const Node& node, const std::string& path) const {
  std::vector<std::string> names;
  for (const Description& description : descriptions_) names.push_back(description.name);

  const Node* name = node.is_map() ? node.find(name_key_) : &node;
  if (name == nullptr || !name->is_scalar()) {
    throw InputError(
        (name != nullptr ? *name : node).where,
        text("{} must be a name, or a map with '{}' and its parameters; choose from {}", path,
             name_key_, joined(names)));
  }
  const Description* description = find(name->text);
  if (description == nullptr) {
    throw InputError(name->where, text("{}: there is no {} {}; {}", path, kind_, quote(name->text),
                                       suggest(name->text, names)));
  }
  Node given = node.is_map() ? node : Node::map(node.where);
  given.set(name_key_, Node::string(description->name, name->where));
  const Schema schema = Schema{{.name = name_key_}} + parameters_of(*description);
  return {std::ranges::find(names, description->name) - names.begin(),
          Settings(given, schema, path)};
}

}  // namespace starling
