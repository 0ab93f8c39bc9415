#pragma once

#include <concepts>
#include <cstdint>
#include <fstream>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace starling {

/// One RFC 4180 cell, ready to write.
class Cell {
 public:
  Cell() = default;
  // Implicit, so that a row can be written as a list of its values.
  Cell(double number);
  Cell(std::integral auto number) : written_(std::to_string(number)) {}
  /// Text that a spreadsheet would run as a formula gains an apostrophe in front.
  Cell(std::string_view string);
  Cell(const std::string& string) : Cell(std::string_view(string)) {}
  Cell(const char* string) : Cell(std::string_view(string)) {}
  /// Empty for what was not measured.
  template <class T>
  Cell(const std::optional<T>& value) : written_(value ? Cell(*value).written_ : "") {}

  const std::string& written() const { return written_; }

 private:
  std::string written_;
};

using Row = std::vector<Cell>;

/// The cells with commas between, and no line end.
std::string csv_cells(const Row& row);

/// A CSV file that appears under its name only when it is whole.
class CsvFile {
 public:
  static constexpr std::string_view kLineEnd = "\r\n";

  CsvFile(std::string path, const Row& header);
  ~CsvFile();
  CsvFile(const CsvFile&) = delete;
  CsvFile& operator=(const CsvFile&) = delete;

  void write(const Row& row) { write_line(csv_cells(row)); }
  void write_line(std::string_view line);
  /// Drops all but the first rows, which must each be one line. Nothing can be written after it.
  void keep_rows(std::int64_t count);
  void commit();

 private:
  void close();

  std::string path_;
  std::string partial_path_;
  std::ofstream stream_;
};

using NamedCells = std::vector<std::pair<std::string, Cell>>;

/// A whole file. Its header is the first row's names.
void write_table(const std::string& path, const std::vector<NamedCells>& rows);

/// Walks the rows of a CSV that Starling wrote. A file that is not there has none.
class CsvRows {
 public:
  explicit CsvRows(const std::string& path);

  bool next();
  const std::vector<std::string>& header() const { return header_; }
  /// Empty for a column that it lacks, as a file from an earlier release may.
  std::string_view cell(std::string_view column) const;
  std::optional<double> number(std::string_view column) const;

 private:
  struct Table;

  std::shared_ptr<Table> table_;
  std::vector<std::string> header_;
};

}  // namespace starling
