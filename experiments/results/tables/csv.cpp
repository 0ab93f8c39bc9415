#include "experiments/results/tables/csv.h"

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include <algorithm>
#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <charconv>
#include "sim/base/errors.h"
#include "sim/io/strings.h"
#include "sim/io/tables/table_reader.h"

namespace starling {

Cell::Cell(double number) : written_(text("{}", number)) {}

Cell::Cell(std::string_view string) : written_(string) {
  const bool is_formula =
      string.find_first_of("=+-@\t\r") == 0 && !parse_number(string) && string != "-inf";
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

/// The file is mapped, since a table of transfers can be larger than memory.
struct CsvRows::Table {
  explicit Table(const std::string& path)
      : file(boost::interprocess::file_mapping(path.c_str(), boost::interprocess::read_only),
             boost::interprocess::read_only),
        reader(content(), path, ',', TableReader::Author::kProgram) {}

  std::string_view content() const {
    const std::string_view bytes(static_cast<const char*>(file.get_address()), file.get_size());
    return bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }

  boost::interprocess::mapped_region file;
  TableReader reader;
};

CsvRows::CsvRows(const std::string& path) {
  std::error_code missing;
  if (std::filesystem::file_size(path, missing) == 0 || missing) return;
  try {
    table_ = std::make_shared<Table>(path);
  } catch (const boost::interprocess::interprocess_exception& error) {
    throw InputError({path}, text("cannot read it: {}", error.what()));
  }
  if (!table_->reader.next()) return;
  header_ = table_->reader.cells();
  if (header_.front().find_first_of(std::string_view(";\t\0", 3)) != std::string::npos) {
    throw InputError(table_->reader.where(),
                     "the file has been saved again with semicolons, with tabs or as UTF-16; save "
                     "it as UTF-8 with commas and decimal points");
  }
}

bool CsvRows::next() {
  if (!table_ || !table_->reader.next()) return false;
  if (table_->reader.cells().size() != header_.size())
    throw InputError(table_->reader.where(),
                     "this row does not match its header; the file has been changed");
  return true;
}

std::string_view CsvRows::cell(std::string_view column) const {
  const auto found = std::ranges::find(header_, column);
  return found == header_.end() ? std::string_view()
                                : table_->reader.cells()[found - header_.begin()];
}

std::optional<double> CsvRows::number(std::string_view column) const {
  const std::string_view digits = cell(column);
  const char* end = std::to_address(digits.end());
  double value = 0;
  const auto [stop, error] = std::from_chars(std::to_address(digits.begin()), end, value);
  if (error != std::errc()) return std::nullopt;
  if (stop != end)
    throw InputError(table_->reader.where(),
                     text("{} is {}, which is not a plain number; the file has been changed",
                          column, quote(digits)));
  return value;
}

}  // namespace starling
