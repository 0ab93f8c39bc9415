#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/settings/settings.h"

namespace starling {

enum class FileRole : std::uint8_t { kTrain, kTest, kValidation, kNone };

/// Which words count. With `kAlone`, Val-d'Or.csv is a place, but val.csv is not, and nor is
/// ann_val.csv beside ann.csv.
enum class SplitWords : std::uint8_t { kAnywhere, kAlone };

Parameter split_words_parameter();

/// The splits that names such as train/ann.csv, test-00000-of-00002 or seg_val stand for.
std::vector<FileRole> roles_of(const std::vector<std::string>& names,
                               SplitWords counted = SplitWords::kAnywhere);

/// Both ann_test.csv and test/ann.csv give ann.csv.
std::string without_role_word(std::string name);

/// A key whose values are all splits, as in split=train, gives way to its value.
void name_splits_plainly(std::vector<std::string>& names);

}  // namespace starling
