#include "models/data/formats/folders/folder_names.h"

#include <curl/curl.h>
#include <algorithm>
#include <memory>
#include <ranges>
#include <set>
#include <span>

#include "sim/io/strings.h"

namespace starling {
namespace {

/// "Site_3" and "siteA" have the word site, and "website" has not.
bool has_one_of(const std::string& name, const std::set<std::string>& wanted) {
  const auto is_lower = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const auto is_upper = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  std::string word;
  char before = 0;
  for (const char letter : name + " ") {
    if (!is_lower(letter) && !(is_upper(letter) && !is_lower(before))) {
      if (wanted.contains(lower_case(word))) return true;
      word.clear();
    }
    if (is_lower(letter) || is_upper(letter)) word += letter;
    before = letter;
  }
  return false;
}

bool all_have_one_of(const std::set<std::string>& names, const std::set<std::string>& wanted) {
  return !names.empty() && std::ranges::all_of(names, [&](const std::string& name) {
    return has_one_of(name, wanted);
  });
}

}  // namespace

Parameter layout_parameter() {
  return {"layout", Type::kStructure, kUnset,
          "What each level of names under the path stands for, as [user, class] or [any, user]. "
          "The folders of splits, and those that all files share, do not count."};
}

std::vector<FolderLevel> given_layout(const Settings& settings, bool is_for_images) {
  using enum FolderLevel;
  if (!settings.has("layout")) return {};
  const Node& given = settings.node("layout");
  std::vector<FolderLevel> levels;
  bool is_understood = true;
  for (const Node& level : given.is_scalar() ? std::span(&given, 1) : std::span(given.items)) {
    is_understood = is_understood && (level.is("any") || level.is("user") || level.is("class"));
    const FolderLevel unless_user = level.is("class") ? kClass : kAny;
    levels.push_back(level.is("user") ? kUser : unless_user);
  }
  const auto classes = std::ranges::count(levels, kClass);
  if (is_for_images && (!is_understood || classes != 1))
    settings.fail("layout", "must be a list of user, any and one class, such as [user, class]");
  if (!is_for_images && (!is_understood || classes > 0 || std::ranges::count(levels, kUser) == 0))
    settings.fail("layout", "must be a list of user and any, such as [any, user]");
  return levels;
}

std::string user_in_folders(const std::vector<std::string>& path,
                            const std::vector<FolderLevel>& levels) {
  std::vector<std::string> names;
  for (std::size_t level = 0; level < std::min(levels.size(), path.size()); ++level) {
    if (levels[level] == FolderLevel::kUser) names.push_back(path[level]);
  }
  return joined(names, "/");
}

void drop_shared_folders(std::vector<std::vector<std::string>>& paths,
                         const std::set<std::string>& kept) {
  const auto is_below_the_first = [&](const std::vector<std::string>& path) {
    return path.size() > 1 && path.front() == paths.front().front() && !kept.contains(path.front());
  };
  while (!paths.empty() && std::ranges::all_of(paths, is_below_the_first)) {
    for (std::vector<std::string>& path : paths) path.erase(path.begin());
  }
}

bool names_sites(const std::set<std::string>& names) {
  static const std::set<std::string> words{
      "site", "client", "hospital", "clinic", "centre", "center", "institution",
      "silo", "party",  "worker",   "node",   "device", "user",   "partition"};
  return all_have_one_of(names, words);
}

bool names_owners(const std::set<std::string>& names) {
  static const std::set<std::string> words{"subject", "participant", "patient", "writer", "person"};
  return names_sites(names) || all_have_one_of(names, words);
}

std::optional<FolderKey> key_in_folder(const std::string& folder) {
  const std::size_t sign = folder.find('=');
  if (sign == std::string::npos || sign == 0) return std::nullopt;
  const std::string value = folder.substr(sign + 1);
  return FolderKey{percent_decoded(folder.substr(0, sign)),
                   value == "__HIVE_DEFAULT_PARTITION__" ? "" : percent_decoded(value)};
}

std::vector<FolderKey> keys_in_path(const std::string& path) {
  std::vector<FolderKey> keys;
  for (const std::string& folder : split(path.substr(0, path.rfind('/') + 1), '/')) {
    if (std::optional<FolderKey> key = key_in_folder(folder)) keys.push_back(std::move(*key));
  }
  return keys;
}

std::string percent_decoded(const std::string& name) {
  int length = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(
      curl_easy_unescape(nullptr, name.c_str(), static_cast<int>(name.size()), &length), curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<std::size_t>(length)};
}

WithFolderColumns::WithFolderColumns(ExampleTable& part, const std::vector<FolderKey>& keys)
    : part_(&part), header_(part.header()), own_(header_.size()) {
  std::set<std::string> added;
  // Of two folders with one key, the one nearer to the file counts.
  for (const FolderKey& key : std::views::reverse(keys)) {
    if (part.find(key.name) || !added.insert(key.name).second) continue;
    header_.push_back(key.name);
    values_.push_back(key.value);
  }
}

const ColumnType& WithFolderColumns::type(std::size_t column) const {
  static const ColumnType of_folder{.is_of_folder = true};
  return column < own_ ? part_->type(column) : of_folder;
}

std::optional<long double> WithFolderColumns::number(std::size_t column) {
  return column < own_ ? part_->number(column) : parse_number(values_[column - own_]);
}

}  // namespace starling
