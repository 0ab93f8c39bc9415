#pragma once

#include <map>
#include <optional>
#include "models/data/description.h"
#include "models/data/formats/bundle.h"
#include "models/data/formats/folders/folder_names.h"
#include "sim/base/mapped_memory.h"
#include "sim/contacts/device_names.h"
#include "sim/io/tables/table_reader.h"

namespace starling {

/// The most numbers that the training or the test examples of the user's files may hold.
inline constexpr double kMostExampleNumbers = 4e9;

/// Examples as a reader found them, before labels and users have their numbers.
struct RawExamples {
  Shape shape;
  MappedVector<std::uint8_t> pixels;
  MappedVector<float> numbers;
  std::vector<int> labels;  ///< Indices into RawData::labels; all 0 if there are no class labels.
  std::vector<int> users;   ///< The same for RawData::users; empty if there are none.
  std::vector<std::int64_t> rows;  ///< As Dataset::train_rows.
  std::int64_t rows_read = 0;      ///< Set with `rows`.
  std::vector<float> targets;
  /// In place of `targets`: each example's list of indices into RawData::labels.
  std::vector<std::vector<int>> label_lists;
  std::vector<SourceFile> files;
  WindowViews windows;
  std::vector<float> remainders;  ///< As in Split. There are none, or one for each of `numbers`.

  std::int64_t size() const { return std::ssize(labels); }
  std::int64_t rows_in_files() const { return std::max(rows_read, size()); }
  std::int64_t row_of(std::int64_t example) const { return rows.empty() ? example : rows[example]; }
  /// Adds to `numbers` and, if that rounds it and it `is_scaled` later, to `remainders`.
  void add_number(double number, bool is_scaled);
  /// One of `numbers`, with its remainder.
  double exact_number(std::int64_t at) const {
    return remainders.empty() ? numbers[at] : double{numbers[at]} + remainders[at];
  }
  /// Such as "a.npz: example 3".
  Location place_of(std::int64_t example) const;
  /// Their features, labels and users, with the indices that they have here. It owns no features.
  Split view() const;
  /// These examples, which must ascend, with the rows that they have in the files.
  RawExamples select(const ExampleIds& chosen) const;
  /// Says which file the examples that follow come from.
  void begin_file(std::string path) { files.push_back({std::move(path), rows_in_files()}); }
};

/// A column of a table's features. Until it is encoded, a missing value is NaN, and a category is
/// its index in `categories`.
struct RawColumn {
  enum class Holds : std::uint8_t { kOnlyGapsSoFar, kNumbers, kCategories };

  ColumnDescription description;
  Holds holds = Holds::kOnlyGapsSoFar;
  bool is_declared_categorical = false;
  bool has_gaps = false;
  DeviceNames categories;
  std::vector<std::string> given_categories;  ///< In their order. "" is the missing value.
  std::optional<double> given_fill;
  std::string first_value;  ///< The cell that decided `holds`, and its place, for errors.
  std::string refused_gap;  ///< The error for its first missing value, should it hold numbers.

  int width() const { return std::max(description.list_length, 1); }
};

struct RawData {
  RawExamples train;
  RawExamples test;        ///< If it has none, some of `train` are taken.
  RawExamples validation;  ///< The user's own, if there are files for that.
  /// Those that the config names, by the names of Dataset::sets or as kValidationSet.
  std::map<std::string, RawExamples> further;
  std::vector<NamedInput> named_inputs;  ///< As Dataset::columns.
  DeviceNames labels;
  DeviceNames users;
  std::optional<int> classes;
  bool is_table = false;
  std::vector<RawColumn> columns;  ///< Of a table's features, as its first file has them.
  /// For windows of a stream: this many neighbours share rows. Test examples then come from the
  /// end of each user's stream, after such a gap.
  std::optional<int> overlap;
  int targets_each = 0;
  std::vector<FolderLevel> image_levels;  ///< What the folders of the training images stand for.
  /// The error for the first list that names a label twice, which only rows of 0 and 1 may.
  std::string refused_repeat;
  DataDescription description;
  decltype(Dataset::measured_constants) measured_constants;

  bool has_class_labels() const { return targets_each == 0 && train.label_lists.empty(); }
  /// All but the training examples.
  std::vector<RawExamples*> other_splits();
  /// The index of a label that is a number.
  int label(double number, const std::string& source);
  /// Notes how many targets some examples have, which must be as many as all others have.
  void expect_targets(std::int64_t count, const Location& where);
};

/// Reads one bundle into `into`, which is a split of `data`. It may fill the other splits too.
using ExampleReader =
    std::function<void(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into)>;

Parameter test_share_parameter();
/// `path`, `test_path` and `test_share`.
Schema own_path_parameters();
/// Those, `shape` and `signed_labels`.
Schema own_file_parameters();
/// Reads the files that those name.
Dataset read_own_files(const Settings& settings, const ExampleReader& read);
/// It reads the further sets whose paths the config gives with `read`, or else as NumPy arrays.
Dataset assemble(RawData raw, const Settings& settings, const std::vector<const Bundle*>& sources,
                 const ExampleReader& read = {});

}  // namespace starling
