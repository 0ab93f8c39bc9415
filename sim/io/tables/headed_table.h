#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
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

// Every table that a person wrote is opened here. A reader says only what it looks for.

/// A title and a header take no more than this.
inline constexpr int kRowsAboveTheData = 30;

/// How well a way of cutting the text gives what is looked for: from 0, not at all, to 1.
using TableFit = std::function<double(TableReader&)>;

/// Cuts the text at semicolons, tabs, commas, bars or blanks, whichever first fits best. The reader
/// stands where `fit` left it. There is none if nothing fits.
std::optional<TableReader> open_table(std::string_view content, const std::string& source,
                                      const TableFit& fit);

using Cells = std::vector<std::string>;

/// Moves to the first row near the top that `is_header`, which may be in a comment.
bool move_to_header(TableReader& reader, const std::function<bool(const Cells&)>& is_header);

/// A reader on each of the next rows, up to a hundred. A quote that never closes ends them, and is
/// reported when its row is read in earnest.
std::vector<TableReader> sample_of_rows(TableReader reader);

}  // namespace starling
