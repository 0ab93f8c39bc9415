#pragma once

#include <vector>
#include "sim/io/tables/table_reader.h"

namespace starling {

/// A table under a header, which may have a title above it and any of the usual separators.
class HeadedTable {
 public:
  /// The header is the first row that has all of `columns`, in any letter case or punctuation.
  HeadedTable(std::string_view content, const std::string& source,
              const std::vector<std::string>& columns);

  const std::vector<std::string>& header() const { return header_; }
  std::optional<std::size_t> find(std::string_view column) const;

  /// Moves to the next row, which must be as wide as the header. False at the end.
  bool next();
  const std::string& cell(std::size_t column) const { return reader_.cells()[column]; }
  std::optional<long double> number(std::size_t column) { return reader_.number(column); }
  /// An error unless the cell is a whole number below `bound`.
  std::int64_t index(std::size_t column, std::int64_t bound);
  char separator() const { return reader_.separator(); }
  Location where() const { return reader_.where(); }

 private:
  TableReader reader_;
  std::vector<std::string> header_;
};

}  // namespace starling
