#pragma once

#include "models/data/raw_examples.h"
#include "models/data/tables/example_table.h"

namespace starling {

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
