#include "models/data/formats/folders/folder_columns.h"

#include <ranges>
#include <set>
#include "sim/io/strings.h"

namespace starling {

WithFolderColumns::WithFolderColumns(ExampleTable& part, const std::vector<FolderKey>& keys)
    : part_(&part), header_(part.header()), own_(header_.size()) {
  std::set<std::string> added;
  // Of two folders with one key, the one nearer to the file counts.
  for (const FolderKey& key : std::views::reverse(keys)) {
    if (part.find(key.name) || !added.insert(key.name).second) continue;
    header_.push_back(key.name);
    values_.push_back(key.value);
  }
}

const ColumnType& WithFolderColumns::type(std::size_t column) const {
  static const ColumnType of_folder{.is_of_folder = true};
  return column < own_ ? part_->type(column) : of_folder;
}

std::optional<long double> WithFolderColumns::number(std::size_t column) {
  return column < own_ ? part_->number(column) : parse_number(values_[column - own_]);
}

}  // namespace starling
