#include "models/data/formats/folders/file_roles.h"

#include <algorithm>
#include <functional>
#include <map>
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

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

/// Whether the files are plainly laid out in splits, so that every such word can be trusted.
bool is_laid_out_in_splits(const FileSplits& anywhere, const FileSplits& alone) {
  const auto has = [](const FileSplits& read, FileRole role) {
    return std::ranges::count(read.roles, role) > 0;
  };
  return has(alone, FileRole::kTrain) ||
         (has(anywhere, FileRole::kTrain) && !has(anywhere, FileRole::kNone));
}

FileSplits settled_splits(const std::vector<std::string>& files,
                          const std::function<FileSplits(SplitWords)>& read,
                          const Settings& settings) {
  if (settings.has("split_words"))
    return read(settings.is("split_words", "alone") ? SplitWords::kAlone : SplitWords::kAnywhere);
  FileSplits anywhere = read(SplitWords::kAnywhere);
  const FileSplits alone = read(SplitWords::kAlone);
  if (anywhere.splits == alone.splits || is_laid_out_in_splits(anywhere, alone)) return anywhere;
  const auto doubtful = std::ranges::mismatch(anywhere.roles, alone.roles).in1;
  settings.fail(
      "path", text("has {}, in whose name a word such as test, val or train may or may not mean a "
                   "split; set {} to anywhere if it does, and to alone if it does not",
                   quote(files[doubtful - anywhere.roles.begin()]), settings.path("split_words")));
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

FileSplits splits_of(const Bundle& bundle, const std::vector<std::string>& files,
                     const std::vector<std::string>& names, LoneTrain lone_train,
                     const Settings& settings, RawData& data, RawExamples& into) {
  if (!bundle.names_splits())
    return {std::vector(files.size(), FileRole::kNone), std::vector(files.size(), &into)};
  const auto read = [&](SplitWords counted) {
    FileSplits found{.roles = roles_of(names, counted)};
    auto uses = uses_of_roles(bundle, found.roles, lone_train, data, into);
    for (const FileRole role : found.roles) found.splits.push_back(uses[role]);
    return found;
  };
  FileSplits settled = settled_splits(files, read, settings);
  const std::vector<RawExamples*>& splits = settled.splits;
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
  return settled;
}

std::vector<SplitFile> files_by_split(const Bundle& bundle, const std::vector<std::string>& files,
                                      LoneTrain lone_train, const Settings& settings, RawData& data,
                                      RawExamples& into) {
  const std::string folder = bundle.common_folder();
  std::vector<std::string> names;
  for (const std::string& file : files) names.push_back(file.substr(folder.size()));
  name_splits_plainly(names);
  const auto [roles, splits] = splits_of(bundle, files, names, lone_train, settings, data, into);
  const bool is_split = std::ranges::count(splits, &into) < std::ssize(splits);
  std::vector<SplitFile> sorted;
  std::vector<UsersFile> named;
  for (RawExamples* split : {&data.train, &data.test, &data.validation}) {
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (splits[i] != split) continue;
      sorted.push_back({files[i], split});
      const bool has_word = is_split && roles[i] != FileRole::kNone;
      named.push_back(
          {names[i], has_word ? without_role_word(names[i]) : names[i], split == &data.train});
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
