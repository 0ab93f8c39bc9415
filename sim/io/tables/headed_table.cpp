#include "sim/io/tables/headed_table.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <utility>

#include "sim/io/strings.h"

namespace starling {
namespace {

bool names_column(const std::string& cell, std::string_view column) {
  const bool is_ascii =
      std::ranges::all_of(column, [](unsigned char letter) { return letter < 0x80; });
  if (!is_ascii) return composed_form(cell) == composed_form(column);
  return cell == column || (!slug(column).empty() && slug(cell) == slug(column));
}

TableReader reader_on_header(std::string_view content, const std::string& source,
                             const std::vector<std::string>& columns) {
  const auto is_header = [&](const Cells& cells) {
    return std::ranges::all_of(columns, [&](const std::string& column) {
      return std::ranges::any_of(
          cells, [&](const std::string& cell) { return names_column(cell, column); });
    });
  };
  // A lone column fits any separator. Under the first, its commas are decimal marks.
  const std::optional<TableReader> header = open_table(content, source, [&](TableReader& reader) {
    if (!move_to_header(reader, is_header)) return 0.0;
    return reader.filled_cells() > 1 ? 1.0 : 0.5;
  });
  if (!header) throw InputError({source, 1}, "found no header with the columns " + joined(columns));
  return *header;
}

}  // namespace

HeadedTable::HeadedTable(std::string_view content, const std::string& source,
                         const std::vector<std::string>& columns)
    : reader_(reader_on_header(content, source, columns)), header_(reader_.cells()) {
  header_.resize(reader_.filled_cells());
  reader_.warn_of_title(reader_.where().line);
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
  reader_.require_width(header_.size(), header_.size());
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

std::optional<TableReader> open_table(std::string_view content, const std::string& source,
                                      const TableFit& fit) {
  std::optional<TableReader> best;
  double best_fit = 0;
  std::exception_ptr open_quote;
  // A comma may be a decimal mark, and a blank may be anywhere, so they come late.
  for (const char separator : {';', '\t', ',', '|', kBlankSeparator}) {
    TableReader reader(content, source, separator);
    try {
      const double own_fit = fit(reader);
      if (own_fit <= best_fit) continue;
      best = std::move(reader);
      best_fit = own_fit;
    } catch (const OpenQuote&) {
      if (!open_quote) open_quote = std::current_exception();
    }
    if (best_fit >= 1) break;
  }
  if (!best && open_quote) std::rethrow_exception(open_quote);
  return best;
}

bool move_to_header(TableReader& reader, const std::function<bool(const Cells&)>& is_header) {
  for (int row = 0; row < kRowsAboveTheData && reader.next_or_comment(); ++row) {
    if (is_header(reader.cells())) return true;
  }
  return false;
}

std::vector<TableReader> sample_of_rows(TableReader reader) {
  constexpr std::size_t kRows = 100;
  std::vector<TableReader> rows;
  try {
    while (rows.size() < kRows && reader.next()) rows.push_back(reader);
  } catch (const OpenQuote&) {
    return rows;
  }
  return rows;
}

}  // namespace starling
