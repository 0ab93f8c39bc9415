#pragma once

#include "models/data/raw_examples.h"
#include "models/data/tables/example_table.h"

namespace starling {

/// Fills in a table's missing numbers and encodes its categories, in both splits. Every constant
/// comes from the `learning` examples of raw.train alone, and is kept in raw.description.
/// `is_scaled` is as for RawExamples::add_number.
void encode_columns(RawData& raw, const ExampleIds& learning, bool is_scaled,
                    const std::string& source);

// A model that is given row numbers or ids learns the order of the file, and scores well on noise.

/// Whether this is what pandas or R calls the column of row numbers that it adds to a table.
bool names_row_numbers(const std::string& column);

/// `features`, for formats whose columns have no names.
Parameter all_features_parameter();

/// Refuses the features of a table whose names or values are those of row numbers or ids. In an
/// array, where a column has no name, it must also tell the targets apart.
void refuse_identifiers(const RawData& raw, const std::string& source);

// Multi-label examples whose labels stand in one column.

/// The names in a cell such as `a|b`, `a, b`, `['a', 'b']` or `[1 4]`. Any of `separators` divides
/// them, and so do spaces within brackets that have none of those.
std::vector<std::string> split_label_list(std::string_view cell, std::string_view separators);

/// If all lists are equally long and hold only 0 and 1, they become the targets as they are.
bool take_lists_as_indicators(RawData& raw);

/// Gives each example `count` targets, with 1 at the `ids` of its list.
void take_lists_as_sets(RawData& raw, const std::vector<Label>& ids, int count,
                        const std::string& source);

/// Reads the feature cells of one file's rows, in the form that RawColumn describes. A column's
/// first value says whether it holds numbers or categories, and one of the other kind is an error.
class TableFeatures {
 public:
  /// `chosen` are the file's feature columns. A later file may have them in another order.
  TableFeatures(ExampleTable& table, std::vector<std::size_t> chosen, const std::string& source,
                const Settings& settings, RawData& data);

  /// Adds the current row to the rows of its user, and says how many numbers a row has.
  int append_row(std::vector<double>& stream);

 private:
  void declare_categories(const Settings& settings, RawData& data);
  void give_categories(const Settings& settings);
  void give_fills(const Settings& settings);
  RawColumn& named_column(std::size_t at, const Settings& settings, const char* key);
  void match_first_file(const std::string& source);
  double value(std::size_t at, RawColumn& column);
  void append_list(std::size_t at, RawColumn& column);
  void settle(RawColumn& column, RawColumn::Holds holds, std::size_t at);
  double gap(std::size_t at, RawColumn& column, const std::string& cell);

  ExampleTable* table_;
  std::vector<std::size_t> chosen_;
  std::map<std::size_t, std::size_t> places_;  ///< Of the first file's columns in `chosen_`.
  std::vector<RawColumn>* columns_;
  bool refuses_gaps_;
  bool repeats_previous_;
  std::vector<double> row_;
};

/// Reads what one file's rows are to predict, from the columns that `label` gives.
class TableTargets {
 public:
  TableTargets(ExampleTable& table, const Settings& settings, RawData& data);

  const std::vector<std::size_t>& columns() const { return columns_; }
  /// Adds the current row's class label or targets to `into`.
  void read_row(RawExamples& into);

 private:
  bool is_class_label();
  int class_label();
  int label_called(const std::string& name);
  std::vector<std::string> listed_names();
  std::vector<int> label_list();
  std::vector<float> numbers();
  [[noreturn]] void refuse_target(std::size_t column, const std::string& value) const;

  ExampleTable* table_;
  RawData* data_;
  TaskKind task_;
  std::vector<std::size_t> columns_;
  std::optional<std::string> given_separator_;
  char separator_seen_ = 0;
  std::map<std::string, std::string> spellings_;
};

}  // namespace starling
