#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "models/data/formats/folders/split_words.h"
#include "models/data/raw_examples.h"
#include "sim/settings/settings.h"

namespace starling {

// What the names of the user's files say about them, in every format.

/// A file that is named as train-00002-of-00005.parquet is.
struct Shard {
  std::string series;  ///< All that stands before its number, with its folders.
  std::int64_t count = 0;
};

std::optional<Shard> shard_named(const std::string& name);

/// Whether a file called train, with no test or validation file beside it, is a split, so that
/// other files are left out. Beside bus.csv and car.csv, train.csv is not.
enum class LoneTrain : std::uint8_t { kIsASplit, kIsAName };

struct FileSplits {
  std::vector<FileRole> roles;
  std::vector<RawExamples*> splits;  ///< Of `data`. It is null for a file that is left out.
};

/// `names` are the parts of the files' paths that may name a split, and `into` is the split that
/// the config gave the bundle for.
FileSplits splits_of(const Bundle& bundle, const std::vector<std::string>& files,
                     const std::vector<std::string>& names, LoneTrain lone_train,
                     const Settings& settings, RawData& data, RawExamples& into);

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

struct UsersFile {
  std::string path;  ///< In its bundle, without the folders that all files share.
  std::string name;  ///< The same without its split's word.
  bool is_for_training = false;
};

/// The user whose examples each file holds, if it has one. That is the file itself or, among
/// folders, the folder that it is in. `source` names the bundle in the log.
std::vector<std::optional<std::string>> users_of_files(const std::vector<UsersFile>& files,
                                                       const Settings& settings,
                                                       const std::string& source);

}  // namespace starling
