#include "sim/text/headed_table.h"

#include <algorithm>
#include <cmath>
#include "sim/text/strings.h"

namespace starling {
namespace {

constexpr int kRowsAboveTheData = 30;

bool names_column(const std::string& cell, std::string_view column) {
  const bool is_ascii =
      std::ranges::all_of(column, [](unsigned char letter) { return letter < 0x80; });
  if (!is_ascii) return composed_form(cell) == composed_form(column);
  return cell == column || (!slug(column).empty() && slug(cell) == slug(column));
}

}  // namespace

HeadedTable::HeadedTable(std::string_view content, const std::string& source,
                         const std::vector<std::string>& columns)
    : reader_(content, source, ',') {
  for (const char separator : kSeparators) {
    TableReader reader(content, source, separator);
    try {
      for (int row = 0; row < kRowsAboveTheData && reader.next_or_comment(); ++row) {
        const auto is_there = [&](const std::string& column) {
          return std::ranges::any_of(
              reader.cells(), [&](const std::string& cell) { return names_column(cell, column); });
        };
        if (!std::ranges::all_of(columns, is_there)) continue;
        if (reader.cells().size() <= header_.size()) break;
        reader_ = reader;
        header_ = reader.cells();
        break;
      }
    } catch (const InputError&) {
      continue;  // The quotes do not pair up under this separator.
    }
    while (!header_.empty() && header_.back().empty()) header_.pop_back();
    if (header_.size() > 1) break;
  }
  if (header_.empty())
    throw InputError({source, 1}, "found no header with the columns " + joined(columns));
  reader_.warn_of_title(reader_.where().line);
  if (header_.size() > 1) return;
  reader_ =
      TableReader(content, source, ';');  // One column, where a comma can only be a decimal mark.
  while (reader_.next_or_comment() && reader_.cells().front() != header_.front()) {
  }
}

std::optional<std::size_t> HeadedTable::find(std::string_view column) const {
  const auto is_it = [&](const std::string& cell) { return names_column(cell, column); };
  if (std::ranges::count_if(header_, is_it) > 1)
    throw InputError(where(), "two columns are called " + quote(column));
  const auto found = std::ranges::find_if(header_, is_it);
  return found == header_.end() ? std::nullopt
                                : std::optional<std::size_t>(found - header_.begin());
}

bool HeadedTable::next() {
  if (!reader_.next()) return false;
  const std::vector<std::string>& cells = reader_.cells();
  std::size_t filled = cells.size();
  while (cells[filled - 1].empty()) --filled;
  if (cells.size() < header_.size() || filled > header_.size())
    throw InputError(where(), text("this row has {} cells, but the table has {} columns", filled,
                                   header_.size()));
  return true;
}

std::int64_t HeadedTable::index(std::size_t column, std::int64_t bound) {
  const long double value = number(column).value_or(-1);
  if (value < 0 || value >= bound || value != std::floor(value)) {
    throw InputError(where(), text("{} is {}, but must be a whole number from 0 to {}",
                                   header_[column], quote(cell(column)), bound - 1));
  }
  return static_cast<std::int64_t>(value);
}

}  // namespace starling
