#pragma once

#include <map>
#include <string>
#include <vector>

namespace starling {

/// A CSV file, read by the letter of RFC 4180 and without any of the product's code.
class Table {
 public:
  explicit Table(const std::string& content);

  std::size_t size() const { return rows_.size(); }
  const std::vector<std::string>& header() const { return header_; }
  /// The rows that have `value` in `column`.
  Table where(const std::string& column, const std::string& value) const;

  std::vector<std::string> cells(const std::string& column) const;
  std::vector<double> numbers(const std::string& column) const;
  double sum(const std::string& column) const;
  /// From the last row.
  std::string cell(const std::string& column) const { return rows_.at(size() - 1).at(column); }
  double number(const std::string& column) const { return std::stod(cell(column)); }

 private:
  std::vector<std::string> header_;
  std::vector<std::map<std::string, std::string>> rows_;
};

}  // namespace starling
