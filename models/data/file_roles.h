#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "models/data/bundle.h"

namespace starling {

// What the names of the user's files say about them.

/// The user that each file stands for: its name up to the first dot, unless another file shares
/// that.
std::map<std::string, std::string> users_of_files(const Bundle& bundle);

/// Warns if the file of a `user`, which is read as training data, is called test.
void warn_if_named_test(const std::string& user, const std::string& place);

/// Picks the training and the test data among files or folders that are named for their split,
/// such as train, test-00000-of-00002 or seg_val. Validation data stands in for absent test data.
class NamedSplits {
 public:
  enum class Role : std::uint8_t { kTrain, kTest, kValidation, kNone };

  /// By the last word of `name` that is a split's.
  static Role role_of(std::string_view name);

  /// `roles` are those of all files. `is_test_path` says that data.test_path named them.
  NamedSplits(const std::vector<Role>& roles, bool is_test_path, bool has_test_path);

  /// Whether any file is named as training data. If none is, names say nothing.
  bool is_split() const { return is_split_; }
  /// kTrain, kTest, or kNone for a file that is left out.
  Role use_of(Role role) const;

 private:
  bool is_split_;
  bool is_test_path_;
  Role tested_ = Role::kTest;
};

}  // namespace starling
