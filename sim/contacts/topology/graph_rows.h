#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/io/tables/table_reader.h"

namespace starling {

/// A row of a graph's file, without attributes in braces or a comment at its end. It has a cell.
struct GraphRow {
  int line = 0;
  std::vector<std::string> cells;
};

using GraphRows = std::span<const GraphRow>;

/// A graph's file, cut into cells.
class GraphText {
 public:
  /// Refuses, by its name, a format that is not a table.
  GraphText(std::string_view content, const std::string& source);

  GraphRows rows() const { return rows_; }
  /// Whether every line reads "device: neighbours".
  bool has_colons() const { return has_colons_; }
  const std::string& source() const { return source_; }
  Location where(const GraphRow& row) const { return {source_, row.line}; }
  void warn_of_title(GraphRows title) const;

 private:
  std::string source_;
  std::vector<GraphRow> rows_;
  bool has_colons_ = false;
};

/// With a decimal point or a decimal comma.
std::optional<long double> number_in(std::string cell);

}  // namespace starling
