#include "sim/io/tables/table_search.h"

#include <exception>
#include <utility>

namespace starling {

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
