#include "tests/support/files/table.h"

#include <numeric>
#include <stdexcept>

namespace starling {
namespace {

std::vector<std::vector<std::string>> split_records(const std::string& content) {
  std::vector<std::vector<std::string>> records;
  std::vector<std::string> record(1);
  bool quoted = false;
  for (std::size_t i = 0; i < content.size(); ++i) {
    if (quoted && content.compare(i, 2, "\"\"") == 0) {
      record.back() += content[++i];
    } else if (content[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && content[i] == ',') {
      record.emplace_back();
    } else if (!quoted && content.compare(i, 2, "\r\n") == 0) {
      records.push_back(record);
      record = {""};
      ++i;
    } else {
      record.back() += content[i];
    }
  }
  if (record != std::vector<std::string>{""}) throw std::runtime_error("the last row has no CRLF");
  return records;
}

}  // namespace

Table::Table(const std::string& content) {
  const auto records = split_records(content);
  header_ = records.at(0);
  for (std::size_t row = 1; row < records.size(); ++row) {
    auto& cells = rows_.emplace_back();
    for (std::size_t i = 0; i < records[row].size(); ++i) cells[header_.at(i)] = records[row][i];
    if (cells.size() != header_.size()) throw std::runtime_error("a column is missing or repeated");
  }
}

Table Table::where(const std::string& column, const std::string& value) const {
  Table some = *this;
  std::erase_if(some.rows_, [&](const auto& row) { return row.at(column) != value; });
  return some;
}

std::vector<std::string> Table::cells(const std::string& column) const {
  std::vector<std::string> all;
  all.reserve(size());
  for (const auto& row : rows_) all.push_back(row.at(column));
  return all;
}

std::vector<double> Table::numbers(const std::string& column) const {
  std::vector<double> all;
  all.reserve(size());
  for (const auto& row : rows_) all.push_back(std::stod(row.at(column)));
  return all;
}

double Table::sum(const std::string& column) const {
  const std::vector<double> all = numbers(column);
  return std::accumulate(all.begin(), all.end(), 0.0);
}

}  // namespace starling
