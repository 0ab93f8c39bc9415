#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/data/dataset.h"

namespace starling {

/// How one column of a table becomes features.
struct ColumnDescription {
  std::string name;
  std::size_t number = 0;               ///< Its place in the first file, from 1.
  int list_length = 0;                  ///< It is 0 unless each cell is a list of numbers.
  std::vector<double> fill;             ///< For each of its numbers, what a missing one becomes.
  std::vector<std::string> categories;  ///< Empty if it holds numbers. "" is the missing value.
};

/// One of the user's files. Rows are counted on from one file of a split to the next.
struct SourceFile {
  std::string path;
  std::int64_t first_row = 0;
};

/// The rows of the user's files that some examples are.
struct SourceRows {
  std::vector<SourceFile> files;
  std::int64_t rows_in_files = 0;
  std::vector<std::int64_t> rows;  ///< They ascend. If there are none, example i is row i.
};

/// What it takes to feed a saved model as Starling fed it.
struct DataDescription {
  std::vector<std::string> labels;  ///< By label, or by output of a multi-label model.
  std::vector<std::string> targets;
  std::vector<std::string> features;
  std::vector<bool> is_category;  ///< For each of `features`.
  std::vector<ColumnDescription> columns;
  bool has_category_codes = false;  ///< Otherwise categories are one-hot.
  std::string device_column;
  std::string missing;                  ///< The rule for a missing number.
  std::string tokens;                   ///< characters, bytes or ids; empty if there are no tokens.
  std::vector<std::string> characters;  ///< By token. "" stands for any other.
  bool is_resized = false;
  bool has_classes_of_targets = false;  ///< They may as well be amounts, such as counts.
  std::vector<SourceFile> train_files;
  SourceRows test;

  std::string json;  ///< The text of data.json, which prepare() makes once for all runs.
};

/// The text of data.json.
std::string data_json(const Dataset& data, const DataDescription& description);

}  // namespace starling
