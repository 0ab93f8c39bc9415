#pragma once

#include <optional>
#include "models/data/bundle.h"
#include "models/data/dataset.h"
#include "sim/contacts/device_names.h"
#include "sim/text/missing_values.h"

namespace starling {

/// Examples as a reader found them, before labels and users have their numbers.
struct RawExamples {
  Shape shape;
  std::vector<std::uint8_t> pixels;
  std::vector<float> numbers;
  std::vector<int> labels;         ///< Indices into RawData::labels.
  std::vector<int> users;          ///< The same for RawData::users; empty if there are none.
  std::vector<std::int64_t> rows;  ///< As Dataset::train_rows.
  std::int64_t rows_read = 0;      ///< Set with `rows`.
};

struct RawData {
  RawExamples train;
  RawExamples test;  ///< If it has none, some of `train` are taken.
  DeviceNames labels;
  DeviceNames users;
  std::optional<int> classes;
  bool is_table = false;
  std::vector<std::string> columns;  ///< Of a table's features, as its first file names them.
  /// For windows of a stream: this many neighbours share rows. Test examples then come from the
  /// end of each user's stream, after such a gap.
  std::optional<int> overlap;

  /// The index of a label that is a number.
  int label(double number, const std::string& source);
};

/// Reads one bundle into `into`, which is a split of `data`. It may fill data.test too.
using ExampleReader =
    std::function<void(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into)>;

/// `path`, `test_path`, `test_share` and `shape`.
Schema own_file_parameters();
/// Reads the files that those name.
Dataset read_own_files(const Settings& settings, const ExampleReader& read);
Dataset assemble(RawData raw, const Settings& settings, const std::vector<const Bundle*>& sources);

}  // namespace starling
