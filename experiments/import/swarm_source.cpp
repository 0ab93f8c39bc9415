#include "experiments/import/swarm_source.h"

#include <algorithm>
#include <map>
#include "sim/io/strings.h"

namespace starling {

const Node* SwarmSource::peek(const std::string& path, const Node* within) const {
  const Node* node = within != nullptr ? within : root_;
  for (const std::string& step : split(path, '/'))
    node = node != nullptr ? node->find(step) : nullptr;
  return node;
}

const Node* SwarmSource::take(const std::string& path, const Node* within) {
  return *used_.insert(peek(path, within)).first;
}

const Node& SwarmSource::require(const std::string& path) {
  const Node* node = take(path);
  if (node == nullptr)
    throw InputError({root_->where.source}, text("this swarm config lacks {}", quote(path)));
  return *node;
}

std::optional<double> SwarmSource::number(const std::string& path, const Node* within) {
  const Node* node = take(path, within);
  return node != nullptr ? std::optional(read_number(
                               {.type = Type::kNumber, .range = {.max = 1e15}}, *node, path))
                         : std::nullopt;
}

int SwarmSource::count(const std::string& path, int least) {
  return static_cast<int>(read_number(
      {.type = Type::kInteger, .range = {.min = 1.0 * least, .max = 1e7}}, require(path), path));
}

int SwarmSource::size(const Node& given, int largest) {
  const auto size = static_cast<int>(read_number(
      {.type = Type::kInteger, .range = {.max = kLargestSize}}, given, "a size or power"));
  if (size > largest)
    note(*root_, text("sizes and powers above {0} became {0}, the model's largest size", largest));
  return std::min(size, largest);
}

void SwarmSource::note(const Node& about, const std::string& message) {
  const std::string said = about.where.say(message);
  if (std::ranges::count(notes_, said) == 0) notes_.push_back(said);
}

std::vector<std::string> SwarmSource::all_notes() {
  note_unused(*root_, "");
  return notes_;
}

void SwarmSource::note_unused(const Node& node, const std::string& path) {
  if (used_.contains(&node)) return;
  const bool is_container =
      node.is_map() || (node.is_list() && std::ranges::any_of(node.items, &Node::is_map));
  if (is_container && node.key != "model-params") {
    for (const Node& item : node.items)
      note_unused(item, path + (path.empty() || item.key.empty() ? "" : "/") + item.key);
    return;
  }
  static const std::map<std::string, std::string> reasons{
      {"model-params", "parameter counts come from the model"},
      {"kappa", "gradient replay scales its rate only if you give it kappa and offset"},
      {"offset", "see kappa"},
      {"mobility-model", "the contacts say how devices move"}};
  note(node, text("{} was not carried over: {}", path,
                  reasons.contains(node.key) ? reasons.at(node.key)
                                             : "nothing that this config runs has a use for it"));
}

}  // namespace starling
