#include "models/data/formats/parquet_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <boost/process/v1/args.hpp>
#include <boost/process/v1/io.hpp>
#include <boost/process/v1/posix.hpp>
#include <boost/process/v1/search_path.hpp>
#include <cmath>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <system_error>
#include "models/data/formats/package_files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

namespace process = boost::process::v1;

/// The one beside this program, or else any on PATH.
std::string parquet_decoder() {
  constexpr const char* kName = "starling-parquet";
  std::error_code ignored;
  const std::filesystem::path beside =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / kName;
  return std::filesystem::exists(beside, ignored) ? beside.string()
                                                  : process::search_path(kName).string();
}

bool is_printable(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](unsigned char byte) {
    return byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
  });
}

/// Hugging Face describes a ClassLabel column, or a list of them, in the file's metadata.
std::vector<std::string> class_names_in(const nlohmann::json& metadata, const std::string& column) {
  const auto at = [](const nlohmann::json* parent, const std::string& key) {
    return parent != nullptr && parent->contains(key) ? &parent->at(key) : nullptr;
  };
  const nlohmann::json* feature = at(at(at(&metadata, "info"), "features"), column);
  if (feature != nullptr && feature->is_array() && feature->size() == 1)
    feature = &feature->front();
  if (const nlohmann::json* item = at(feature, "feature")) feature = item;
  const nlohmann::json* names = at(feature, "names");
  std::vector<std::string> found;
  if (names == nullptr || !names->is_array()) return found;
  for (const nlohmann::json& name : *names)
    found.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  return found;
}

}  // namespace

ParquetTable::ParquetTable(std::string_view bytes, std::string source, ImageReader read_image)
    : source_(std::move(source)), read_image_(std::move(read_image)) {
  if (bytes.starts_with("version https://git-lfs"))
    throw InputError({source_}, "this only points to the file; fetch that with 'git lfs pull'");
  if (!bytes.starts_with("PAR1")) throw InputError({source_}, "this is not a Parquet file");
  if (!bytes.ends_with("PAR1")) throw InputError({source_}, "this Parquet file is cut short");
  start_decoder(bytes);
  read_columns();
  has_rows_ = read_row();
  tell_text_from_images();
}

/// Impala, Hive and pandas may write text as bytes, so the first row decides what those are.
void ParquetTable::tell_text_from_images() {
  for (std::size_t column = 0; column < cells_.size(); ++column) {
    ColumnType& type = types_[column];
    if (type.kind == ColumnType::Kind::kImage && !type.name.starts_with("struct") &&
        is_printable(cells_[column].value.text))
      type.kind = ColumnType::Kind::kPlain;
  }
}

void ParquetTable::start_decoder(std::string_view bytes) {
  // The file may come from an archive, and Parquet is read from its end, which a pipe cannot be.
  const std::unique_ptr<FILE, int (*)(FILE*)> input(
      fdopen(memfd_create("parquet", MFD_CLOEXEC), "w"), std::fclose);
  std::array<int, 2> ends{};
  if (!input || std::fwrite(bytes.data(), 1, bytes.size(), input.get()) != bytes.size() ||
      std::fflush(input.get()) != 0 || pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot decode " + source_);
  rows_.reset(fdopen(ends[0], "r"));
  std::error_code error;
  decoder_ =
      process::child(PackageFiles::parquet_decoder.empty() ? std::vector{parquet_decoder()}
                                                           : PackageFiles::parquet_decoder,
                     process::std_in < input.get(), process::posix::fd.bind(STDOUT_FILENO, ends[1]),
                     process::posix::use_vfork, error);
  close(ends[1]);
  if (!error) return;
  throw InputError(
      {source_},
      "Parquet needs the program starling-parquet, which is neither beside this one nor "
      "on PATH. tools/starling builds it by itself, and so does CMake where Apache "
      "Arrow's libparquet is installed; see docs/building.md");
}

void ParquetTable::read_columns() {
  using enum ColumnType::Kind;
  static const std::map<std::string, ColumnType::Kind> kinds{{"plain", kPlain},
                                                             {"category", kCategory},
                                                             {"list", kList},
                                                             {"image", kImage},
                                                             {"unreadable", kUnreadable}};
  ListItem first;
  read_value(first);
  const nlohmann::json head = nlohmann::json::parse(first.text, nullptr, false);
  if (!head.is_object() || head.value("version", 0) != kParquetRowsVersion)
    throw InputError({source_}, parquet_decoder() + " is from another release of Starling");
  const nlohmann::json metadata =
      nlohmann::json::parse(head.at("huggingface").get<std::string>(), nullptr, false);
  for (const nlohmann::json& column : head.at("columns")) {
    header_.push_back(column.at("name"));
    ColumnType& type = types_.emplace_back(kinds.at(column.at("kind")), column.at("type"),
                                           class_names_in(metadata, header_.back()));
    if (type.kind == kPlain && !type.class_names.empty()) type.kind = kCategory;
  }
  cells_.resize(header_.size());
}

void ParquetTable::read_exactly(void* into, std::size_t bytes) {
  if (std::fread(into, 1, bytes, rows_.get()) != bytes)
    throw InputError(where(), "starling-parquet stopped before the end of this file");
}

template <class Value>
Value ParquetTable::read() {
  Value value{};
  read_exactly(&value, sizeof value);
  return value;
}

ParquetTag ParquetTable::read_value(ListItem& value) {
  value.number.reset();
  value.text.clear();
  const auto tag = read<ParquetTag>();
  if (tag == ParquetTag::kInteger) value.number = read<std::int64_t>();
  if (tag == ParquetTag::kNumber) {
    const auto number = read<double>();
    if (std::isfinite(number)) {
      value.number = number;
    } else {
      value.text = text("{}", number);
    }
  }
  if (tag == ParquetTag::kText || tag == ParquetTag::kFault || tag == ParquetTag::kPath) {
    const auto length = read<std::uint64_t>();
    if (length > std::uint64_t{1} << 30U)
      throw InputError(where(), "a cell is past the limit of 1 GiB");
    value.text.resize(length);
    read_exactly(value.text.data(), length);
  }
  if (tag == ParquetTag::kFault)
    throw InputError({source_}, "cannot read this Parquet file: " + value.text);
  return tag;
}

bool ParquetTable::read_row() {
  ListItem item;
  if (read_value(item) != ParquetTag::kRow) return false;
  for (Cell& cell : cells_) {
    cell.tag = read_value(cell.value);
    cell.items.clear();
    while (cell.tag == ParquetTag::kList && read_value(item) != ParquetTag::kListEnd)
      cell.items.push_back(item);
  }
  return true;
}

bool ParquetTable::next() {
  // The first row has been read ahead.
  ++row_;
  if (!has_rows_ || (row_ > 0 && !read_row())) return false;
  for (std::size_t column = 0; column < cells_.size(); ++column) {
    Cell& cell = cells_[column];
    // As in a CSV file, the blanks around text mean nothing.
    if (cell.tag == ParquetTag::kText && types_[column].kind != ColumnType::Kind::kImage)
      cell.value.text = std::string(trimmed(cell.value.text));
  }
  return true;
}

const std::string& ParquetTable::cell(std::size_t column) {
  ListItem& value = cells_[column].value;
  if (cells_[column].tag == ParquetTag::kPath) {
    value.text = read_image_(value.text, where());
    cells_[column].tag = ParquetTag::kText;
  }
  if (types_[column].kind == ColumnType::Kind::kPlain && types_[column].name.ends_with("binary") &&
      !is_printable(value.text)) {
    throw InputError(where(), text("{} holds bytes that are not text, and its first row holds no "
                                   "image; mend that row, or list the column in data.ignore",
                                   name_of_column(column)));
  }
  if (value.number && value.text.empty()) {
    const bool is_whole =
        *value.number == std::floor(*value.number) && std::abs(*value.number) < 0x1p63L;
    value.text = is_whole ? std::to_string(static_cast<std::int64_t>(*value.number))
                          : text("{}", static_cast<double>(*value.number));
  }
  return value.text;
}

std::optional<long double> ParquetTable::number(std::size_t column) {
  const Cell& cell = cells_[column];
  return cell.tag == ParquetTag::kText ? parse_number(cell.value.text) : cell.value.number;
}

std::optional<std::span<const ListItem>> ParquetTable::items(std::size_t column) {
  if (cells_[column].tag != ParquetTag::kList) return std::nullopt;
  return cells_[column].items;
}

Location ParquetTable::where() const {
  return {row_ < 0 ? source_ : source_ + ", row " + std::to_string(row_)};
}

}  // namespace starling
