#include "experiments/output/csv.h"

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include <algorithm>
#include <charconv>
#include "sim/errors.h"
#include "sim/text/strings.h"

namespace starling {

Cell::Cell(double number) : written_(text("{}", number)) {}

Cell::Cell(std::string_view string) : written_(string) {
  const bool is_formula = string.find_first_of("=+-@\t\r") == 0 && !parse_number(string);
  if (is_formula) written_.insert(0, "'");
  if (written_.find_first_of(",\"\r\n") == std::string::npos) return;
  written_ = '"' + joined(split(written_, '"'), "\"\"") + '"';
}

std::string csv_cells(const Row& row) {
  std::string line;
  for (const Cell& cell : row) {
    if (&cell != row.data()) line += ',';
    line += cell.written();
  }
  return line;
}

CsvFile::CsvFile(std::string path, const Row& header)
    : path_(std::move(path)),
      partial_path_(path_ + ".partial"),
      stream_(partial_path_, std::ios::binary) {
  write(header);
}

CsvFile::~CsvFile() {
  std::error_code ignored;
  std::filesystem::remove(partial_path_, ignored);
}

void CsvFile::write_line(std::string_view line) {
  stream_ << line << kLineEnd;
  if (!stream_) throw std::system_error(errno, std::generic_category(), "cannot write " + path_);
}

void CsvFile::close() {
  if (stream_.is_open()) stream_.close();
  if (!stream_) throw std::system_error(errno, std::generic_category(), "cannot write " + path_);
}

void CsvFile::keep_rows(std::int64_t count) {
  close();
  std::ifstream written(partial_path_, std::ios::binary);
  std::uintmax_t bytes = 0;
  std::string line;
  for (std::int64_t row = 0; row <= count && std::getline(written, line); ++row) {
    bytes += line.size() + 1;
  }
  std::filesystem::resize_file(partial_path_, bytes);
}

void CsvFile::commit() {
  close();
  std::filesystem::rename(partial_path_, path_);
}

void write_table(const std::string& path, const std::vector<NamedCells>& rows) {
  Row header;
  for (const auto& [name, cell] : rows.front()) header.emplace_back(name);
  CsvFile file(path, header);
  for (const NamedCells& named : rows) {
    Row row;
    for (const auto& [name, cell] : named) row.push_back(cell);
    file.write(row);
  }
  file.commit();
}

CsvRows::CsvRows(const std::string& path) : path_(path), stream_(path, std::ios::binary) {
  if (next()) header_ = cells_;
}

bool CsvRows::next() {
  std::string row;
  for (std::string line; row.empty() || std::ranges::count(row, '"') % 2 == 1; ++line_) {
    if (!std::getline(stream_, line)) return false;
    row += line + '\n';
  }
  cells_.assign(1, "");
  bool quoted = false;
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (row[i] == '"') {
      quoted = !quoted;
      if (quoted && i > 0 && row[i - 1] == '"') cells_.back() += '"';
    } else if (row[i] == ',' && !quoted) {
      cells_.emplace_back();
    } else if (quoted || (row[i] != '\r' && row[i] != '\n')) {
      cells_.back() += row[i];
    }
  }
  if (!header_.empty() && cells_.size() != header_.size())
    throw InputError({path_, line_},
                     "this row does not match its header; the file has been changed");
  return true;
}

std::string_view CsvRows::cell(std::string_view column) const {
  const auto found = std::ranges::find(header_, column);
  return found == header_.end() ? std::string_view() : cells_[found - header_.begin()];
}

std::optional<double> CsvRows::number(std::string_view column) const {
  const std::string_view digits = cell(column);
  double value = 0;
  const auto [stop, error] =
      std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), value);
  return error == std::errc() ? std::optional(value) : std::nullopt;
}

}  // namespace starling
