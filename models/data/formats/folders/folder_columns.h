#pragma once

#include "models/data/formats/folders/folder_names.h"
#include "models/data/tables/example_table.h"

namespace starling {

/// A part of a partitioned table. The columns that its writer moved into the names of folders, as
/// in site=a/part-0.parquet, follow its own.
class WithFolderColumns final : public ExampleTable {
 public:
  WithFolderColumns(ExampleTable& part, const std::vector<FolderKey>& keys);

  const std::vector<std::string>& header() const override { return header_; }
  const ColumnType& type(std::size_t column) const override;
  bool next() override { return part_->next(); }
  const std::string& cell(std::size_t column) override {
    return column < own_ ? part_->cell(column) : values_[column - own_];
  }
  std::optional<long double> number(std::size_t column) override;
  std::optional<std::span<const ListItem>> items(std::size_t column) override {
    return column < own_ ? part_->items(column) : std::nullopt;
  }
  Location where() const override { return part_->where(); }

 private:
  ExampleTable* part_;
  std::vector<std::string> header_;
  std::size_t own_;
  std::vector<std::string> values_;
};

}  // namespace starling
