#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "models/data/raw_examples.h"

namespace starling {

// What the names of the user's files say about them, in every format.

/// A file that is named as train-00002-of-00005.parquet is.
struct Shard {
  std::string series;  ///< All that stands before its number, with its folders.
  std::int64_t count = 0;
};

std::optional<Shard> shard_named(const std::string& name);

enum class FileRole : std::uint8_t { kTrain, kTest, kValidation, kNone };

/// The splits that names such as train/ann.csv, test-00000-of-00002 or seg_val stand for.
std::vector<FileRole> roles_of(const std::vector<std::string>& names);

/// Both ann_test.csv and test/ann.csv give ann.csv.
std::string without_role_word(std::string name);

/// Whether a file called train, with no test or validation file beside it, is a split, so that
/// other files are left out. Beside bus.csv and car.csv, train.csv is not.
enum class LoneTrain : std::uint8_t { kIsASplit, kIsAName };

/// The split of `data` that each file belongs to, or null for one that is left out. `into` is the
/// split that the config gave the bundle for.
std::vector<RawExamples*> splits_of(const Bundle& bundle, const std::vector<std::string>& files,
                                    const std::vector<FileRole>& roles, LoneTrain lone_train,
                                    RawData& data, RawExamples& into);

struct SplitFile {
  std::string name;
  RawExamples* split = nullptr;
  /// In a split, either all files have one or none has.
  std::optional<std::string> user;
};

/// Those of the bundle's `files` that are read, the training ones first.
std::vector<SplitFile> files_by_split(const Bundle& bundle, const std::vector<std::string>& files,
                                      LoneTrain lone_train, const Settings& settings, RawData& data,
                                      RawExamples& into);

}  // namespace starling
