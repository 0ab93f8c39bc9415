#pragma once

#include <optional>

#include "models/data/raw_examples.h"
#include "models/data/tables/example_table.h"
#include "sim/io/tables/headed_table.h"

namespace starling {

/// Delimited text with examples. If its label column is given by number, it need have no header.
class DataTable final : public ExampleTable {
 public:
  /// `label` is a column's name, or its number from 1.
  DataTable(std::string_view content, const std::string& source, const std::string& label);

  const std::vector<std::string>& header() const override {
    return named_ ? named_->header() : header_;
  }

  /// The row must be as wide as the header.
  bool next() override;
  const std::string& cell(std::size_t column) override {
    return named_ ? named_->cell(column) : rows_->cells()[column];
  }
  std::optional<long double> number(std::size_t column) override {
    return named_ ? named_->number(column) : rows_->number(column);
  }
  Location where() const override { return named_ ? named_->where() : rows_->where(); }

 private:
  bool start_at_numbers(TableReader reader, std::size_t label);
  bool start_at_row_names(TableReader reader);

  std::optional<HeadedTable> named_;
  std::optional<TableReader> rows_;  ///< Used in place of `named_`, with `header_`.
  std::vector<std::string> header_;
};

/// The keys that every format of table has.
Schema table_parameters();

/// Spells a table's one label column as text, even if it is a number, as a run's id expects.
void resolve_label_column(Settings& settings);

/// The name, or the number from 1, of the first column that `label` gives.
std::string first_label_column(const Settings& settings);

/// Adds the examples of one file. `own_user` stands in if there is no device column.
void read_table(ExampleTable& table, const std::string& source,
                const std::optional<std::string>& own_user, const Settings& settings, RawData& data,
                RawExamples& into);

}  // namespace starling
