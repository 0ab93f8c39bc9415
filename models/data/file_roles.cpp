#include "models/data/file_roles.h"

#include <algorithm>
#include <map>
#include "models/data/file_users.h"
#include "sim/log.h"
#include "sim/text/strings.h"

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

/// A folder that is called just that, or else the last such word.
RoleWord role_word_in(const std::string& name) {
  const auto is_letter = [](unsigned char letter) {
    return letter >= 0x80 || ((letter | 0x20U) >= 'a' && (letter | 0x20U) <= 'z');
  };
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

/// A key whose values are all splits, as in split=train, gives way to its value.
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

/// The test files of one user may all be in its folder, which is then no mere wrapper.
std::optional<std::string> known_user_in(const std::string& folders, const RawData& data) {
  for (const std::string& folder : split(folders, '/')) {
    const std::optional<FolderKey> key = key_in_folder(folder);
    std::string name = DeviceNames::canonical(key ? key->value : folder);
    for (int user = 0; user < data.users.size(); ++user) {
      if (DeviceNames::canonical(data.users.name(user)) == name) return name;
    }
  }
  return std::nullopt;
}

/// By role.
std::map<FileRole, RawExamples*> uses_of_roles(const Bundle& bundle,
                                               const std::vector<FileRole>& roles,
                                               LoneTrain lone_train, RawData& data,
                                               RawExamples& into) {
  using enum FileRole;
  const auto has = [&](FileRole role) { return std::ranges::count(roles, role) > 0; };
  const bool has_scored = has(kTest) || has(kValidation);
  const bool is_split = has(kTrain) && (has_scored || lone_train == LoneTrain::kIsASplit ||
                                        bundle.has_left_out_test());
  const bool are_all_alike = std::ranges::adjacent_find(roles, std::not_equal_to()) == roles.end();
  const bool is_test_path = &into == &data.test;
  const bool names_count =
      is_test_path ? has_scored && (has(kTrain) || !has(kNone)) : has_scored || is_split;
  if (are_all_alike || !names_count)
    return {{kTrain, &into}, {kTest, &into}, {kValidation, &into}, {kNone, &into}};
  if (is_test_path) return {{has(kTest) ? kTest : kValidation, &data.test}};
  return {{kTrain, &data.train},
          {kTest, bundle.has_left_out_test() ? nullptr : &data.test},
          {kValidation, &data.validation},
          {kNone, is_split ? nullptr : &data.train}};
}

}  // namespace

std::optional<Shard> shard_named(const std::string& name) {
  constexpr std::size_t kDigits = 5;
  const std::size_t of = name.rfind("-of-");
  if (of == std::string::npos || of < kDigits || !parse_integer(name.substr(of - kDigits, kDigits)))
    return std::nullopt;
  const std::optional<std::int64_t> count = parse_integer(name.substr(of + 4, kDigits));
  if (!count) return std::nullopt;
  return Shard{name.substr(0, of - kDigits), *count};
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

std::vector<FileRole> roles_of(const std::vector<std::string>& names) {
  std::vector<RoleWord> words;
  std::ranges::transform(names, std::back_inserter(words), role_word_in);
  const bool has_train = std::ranges::count(words, FileRole::kTrain, &RoleWord::role) > 0;
  std::vector<FileRole> roles;
  for (const RoleWord& word : words)
    roles.push_back(word.is_dev && !has_train ? FileRole::kNone : word.role);
  return roles;
}

std::vector<RawExamples*> splits_of(const Bundle& bundle, const std::vector<std::string>& files,
                                    const std::vector<FileRole>& roles, LoneTrain lone_train,
                                    RawData& data, RawExamples& into) {
  std::vector<RawExamples*> splits(files.size(), &into);
  if (!bundle.names_splits()) return splits;
  std::map<FileRole, RawExamples*> uses = uses_of_roles(bundle, roles, lone_train, data, into);
  std::ranges::transform(roles, splits.begin(), [&](FileRole role) { return uses[role]; });
  const auto some_of = [&](const RawExamples* split) {
    const auto first = std::ranges::find(splits, split);
    if (split == &into || first == splits.end()) return std::string();
    return text("{}: {} files, such as {}, ", bundle.source(), std::ranges::count(splits, split),
                quote(files[first - splits.begin()]));
  };
  if (const std::string some = some_of(nullptr); !some.empty())
    log_warning(some + "are of no split that is read, and are left out");
  if (const std::string some = some_of(&data.test); !some.empty())
    log_info(some + "are the test split");
  if (const std::string some = some_of(&data.validation); !some.empty())
    log_info(some + "are the validation split");
  return splits;
}

std::vector<SplitFile> files_by_split(const Bundle& bundle, const std::vector<std::string>& files,
                                      LoneTrain lone_train, const Settings& settings, RawData& data,
                                      RawExamples& into) {
  const std::string folder = bundle.common_folder();
  std::vector<std::string> names;
  for (const std::string& file : files) names.push_back(file.substr(folder.size()));
  name_splits_plainly(names);
  const std::vector<RawExamples*> splits =
      splits_of(bundle, files, roles_of(names), lone_train, data, into);
  const bool is_split = std::ranges::count(splits, &into) < std::ssize(splits);
  std::vector<SplitFile> sorted;
  std::vector<UsersFile> named;
  for (RawExamples* split : {&data.train, &data.test, &data.validation}) {
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (splits[i] != split) continue;
      sorted.push_back({files[i], split});
      named.push_back(
          {names[i], is_split ? without_role_word(names[i]) : names[i], split == &data.train});
    }
  }
  const auto users = users_of_files(named, settings, bundle.source());
  const std::optional<std::string> only_user = known_user_in(folder, data);
  std::set<const RawExamples*> without_users;
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    sorted[i].user = only_user ? only_user : users[i];
    if (!sorted[i].user) without_users.insert(sorted[i].split);
  }
  for (SplitFile& file : sorted) {
    if (without_users.contains(file.split)) file.user.reset();
    if (file.user && !bundle.names_splits()) file.user = percent_decoded(file.name);
  }
  return sorted;
}

}  // namespace starling
