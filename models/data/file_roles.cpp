#include "models/data/file_roles.h"

#include <algorithm>
#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {

std::map<std::string, std::string> users_of_files(const Bundle& bundle) {
  std::map<std::string, std::string> users;
  std::map<std::string, int> uses;
  const std::size_t folder = bundle.common_folder().size();
  for (const std::string& file : bundle.names()) {
    const std::string name = file.substr(folder);
    users[file] = name.substr(0, name.find('.', name.rfind('/') + 1));
    ++uses[users[file]];
  }
  for (auto& [file, user] : users) {
    if (uses[user] > 1) user = file.substr(folder);
  }
  return users;
}

void warn_if_named_test(const std::string& user, const std::string& place) {
  if (("/" + lower_case(user) + "/").find("/test/") != std::string::npos)
    log_warning(place + " is read as training data; give test examples apart, in data.test_path");
}

NamedSplits::Role NamedSplits::role_of(std::string_view name) {
  using enum Role;
  static const std::map<std::string, Role> roles{{"train", kTrain},    {"training", kTrain},
                                                 {"test", kTest},      {"testing", kTest},
                                                 {"val", kValidation}, {"valid", kValidation},
                                                 {"dev", kValidation}, {"validation", kValidation}};
  Role role = kNone;
  for (const std::string& word : split(slug(name), '-')) {
    if (roles.contains(word)) role = roles.at(word);
  }
  return role;
}

NamedSplits::NamedSplits(const std::vector<Role>& roles, bool is_test_path, bool has_test_path)
    : is_split_(std::ranges::count(roles, Role::kTrain) > 0), is_test_path_(is_test_path) {
  if (std::ranges::count(roles, Role::kTest) == 0 && is_test_path == has_test_path)
    tested_ = Role::kValidation;
}

NamedSplits::Role NamedSplits::use_of(Role role) const {
  if (!is_split_) return is_test_path_ ? Role::kTest : Role::kTrain;
  if (role == tested_) return Role::kTest;
  return role == Role::kTrain && !is_test_path_ ? Role::kTrain : Role::kNone;
}

}  // namespace starling
