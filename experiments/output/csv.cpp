#include "experiments/output/csv.h"

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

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

}  // namespace starling
