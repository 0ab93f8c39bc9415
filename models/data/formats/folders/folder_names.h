#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "models/data/tables/example_table.h"
#include "sim/settings/settings.h"

namespace starling {

/// What the names at one depth of a tree of folders stand for.
enum class FolderLevel : std::uint8_t { kAny, kUser, kClass };

Parameter layout_parameter();

/// What `layout` gives, which has a class only for `images`. It is empty without that key.
std::vector<FolderLevel> given_layout(const Settings& settings, bool is_for_images);

/// The names at the levels that are the user's, with a slash between them.
std::string user_in_folders(const std::vector<std::string>& path,
                            const std::vector<FolderLevel>& levels);

/// Removes the first names of the paths while all have the same one, it is not `kept`, and it is
/// not the last of any.
void drop_shared_folders(std::vector<std::vector<std::string>>& paths,
                         const std::set<std::string>& kept = {});

/// Whether all are called as the members of a federation are, such as site1 or Hospital B.
bool names_sites(const std::set<std::string>& names);
/// The same, or as people are, such as subject_01. These may also be classes.
bool names_owners(const std::set<std::string>& names);

/// A folder such as site=a, as Hive, Spark, pandas and DuckDB write.
struct FolderKey {
  std::string name;
  std::string value;  ///< It is empty for a null.
};

std::optional<FolderKey> key_in_folder(const std::string& folder);
/// Those of the folders that a file is in, from the outermost.
std::vector<FolderKey> keys_in_path(const std::string& path);

/// With each %20 and the like as the byte that it stands for.
std::string percent_decoded(const std::string& name);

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
