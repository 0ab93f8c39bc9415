#pragma once

#include "models/data/raw_examples.h"
#include "models/data/tables/example_table.h"

namespace starling {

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

}  // namespace starling
