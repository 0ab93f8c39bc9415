#include "models/data/formats/folders/split_words.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include "models/data/formats/folders/folder_names.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// The word of a name that is a split's.
struct RoleWord {
  FileRole role = FileRole::kNone;
  std::size_t first = 0;
  std::size_t length = 0;
  bool is_dev = false;  ///< It also stands for a device.
};

FileRole role_of_word(std::string word) {
  using enum FileRole;
  static const std::map<std::string, FileRole> roles{
      {"train", kTrain},    {"training", kTrain},   {"test", kTest},
      {"testing", kTest},   {"holdout", kTest},     {"heldout", kTest},
      {"val", kValidation}, {"valid", kValidation}, {"validation", kValidation},
      {"dev", kValidation}, {"eval", kValidation}};
  for (const std::string_view ending : {"dataset", "set", "data"}) {
    if (word.ends_with(ending)) word.resize(word.size() - ending.size());
  }
  return roles.contains(word) ? roles.at(word) : kNone;
}

/// In vehicle=train/, the word is a column's value.
bool is_in_key(const std::string& name, std::size_t at) {
  const std::size_t first = name.rfind('/', at) + 1;
  const std::size_t end = name.find('/', at);
  return end != std::string::npos && key_in_folder(name.substr(first, end - first));
}

bool is_letter(unsigned char letter) {
  return letter >= 0x80 || ((letter | 0x20U) >= 'a' && (letter | 0x20U) <= 'z');
}

/// A folder that is called just that, or else the last such word.
RoleWord role_word_in(const std::string& name) {
  RoleWord found;
  for (auto end = name.begin(); end != name.end();) {
    const auto first = std::find_if(end, name.end(), is_letter);
    end = std::find_if_not(first, name.end(), is_letter);
    const std::string word = lower_case(std::string(first, end));
    const RoleWord next{role_of_word(word), static_cast<std::size_t>(first - name.begin()),
                        static_cast<std::size_t>(end - first), word.starts_with("dev")};
    if (next.role == FileRole::kNone || (next.is_dev && found.role != FileRole::kNone) ||
        is_in_key(name, next.first))
      continue;
    found = next;
    const bool is_folder =
        (first == name.begin() || *(first - 1) == '/') && end != name.end() && *end == '/';
    if (is_folder && !next.is_dev) break;
  }
  return found;
}

/// The path as far as the file or folder that has the word, without the word and any extension.
std::string owner_of_word(const std::string& name, const RoleWord& word) {
  const std::size_t end = word.first + word.length;
  const std::size_t slash = name.find('/', end);
  const std::size_t last = slash != std::string::npos ? slash : name.find('.', end);
  return name.substr(0, last).erase(word.first, word.length);
}

/// It does in test.csv, test_2 and test-00000-of-00002, and not in Test Valley.
bool stands_alone(const std::string& name, const RoleWord& word) {
  static const std::set<std::string> fillers{"",      "of",   "data",  "set",   "dataset",
                                             "split", "part", "batch", "images"};
  std::string own = lower_case(owner_of_word(name, word));
  own.erase(0, own.rfind('/') + 1);
  std::ranges::replace_if(own, std::not_fn(is_letter), ' ');
  return std::ranges::all_of(split(own, ' '),
                             [](const std::string& other) { return fillers.contains(other); });
}

std::string without_separators(std::string name) {
  std::erase_if(name, [](char letter) {
    return std::string_view("._- ").find(letter) != std::string_view::npos;
  });
  return name;
}

/// Takes its role from each word that does not stand alone, unless its name has a twin of another
/// role, as ann_test.csv has in ann.csv or ann_train.csv.
void drop_doubtful(std::vector<FileRole>& roles, const std::vector<std::string>& names,
                   const std::vector<RoleWord>& words) {
  std::map<std::string, std::set<FileRole>> roles_of_owner;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string& name = names[i];
    if (roles[i] != FileRole::kNone) {
      roles_of_owner[without_separators(owner_of_word(name, words[i]))].insert(roles[i]);
      continue;
    }
    for (std::size_t end = 1; end <= name.size(); ++end) {
      if (end == name.size() || name[end] == '/' || name[end] == '.')
        roles_of_owner[without_separators(name.substr(0, end))].insert(FileRole::kNone);
    }
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (roles[i] != FileRole::kNone && !stands_alone(names[i], words[i]) &&
        roles_of_owner[without_separators(owner_of_word(names[i], words[i]))].size() < 2)
      roles[i] = FileRole::kNone;
  }
}

}  // namespace

Parameter split_words_parameter() {
  return {
      "split_words",
      Type::kChoice,
      kUnset,
      "Where a word such as test or val in a name makes a file part of that split: anywhere, as in "
      "final_test.csv, or only alone or beside a twin, so that Test Valley.csv is a user's.",
      kNoRange,
      one_of("anywhere", "alone")};
}

void name_splits_plainly(std::vector<std::string>& names) {
  std::map<std::string, bool> names_splits;
  for (const std::string& name : names) {
    for (const FolderKey& key : keys_in_path(name)) {
      bool& does = names_splits.try_emplace(key.name, true).first->second;
      does = does && role_of_word(lower_case(key.value)) != FileRole::kNone;
    }
  }
  if (names_splits.empty()) return;
  for (std::string& name : names) {
    std::vector<std::string> parts = split(name, '/');
    for (std::string& folder : std::span(parts).first(parts.size() - 1)) {
      const std::optional<FolderKey> key = key_in_folder(folder);
      if (key && names_splits[key->name]) folder = key->value;
    }
    name = joined(parts, "/");
  }
}

std::string without_role_word(std::string name) {
  const RoleWord word = role_word_in(name);
  if (word.role == FileRole::kNone) return name;
  const std::string_view separators = "/_- ";
  const std::size_t end = word.first + word.length;
  if (end < name.size() && separators.find(name[end]) != std::string_view::npos &&
      (name[end] != '/' || word.first == 0))
    return name.erase(word.first, word.length + 1);
  const bool follows_one =
      word.first > 0 && separators.find(name[word.first - 1]) != std::string_view::npos;
  return follows_one ? name.erase(word.first - 1, word.length + 1)
                     : name.erase(word.first, word.length);
}

std::vector<FileRole> roles_of(const std::vector<std::string>& names, SplitWords counted) {
  std::vector<RoleWord> words;
  std::ranges::transform(names, std::back_inserter(words), role_word_in);
  const bool has_train = std::ranges::count(words, FileRole::kTrain, &RoleWord::role) > 0;
  std::vector<FileRole> roles;
  for (const RoleWord& word : words)
    roles.push_back(word.is_dev && !has_train ? FileRole::kNone : word.role);
  if (counted == SplitWords::kAlone) drop_doubtful(roles, names, words);
  return roles;
}

}  // namespace starling
