#include "models/data/tables/data_table.h"

#include <algorithm>
#include <set>
#include <span>
#include "models/data/raw_examples.h"
#include "sim/io/strings.h"
#include "sim/io/tables/headed_table.h"

namespace starling {
namespace {

struct SampledRow {
  TableReader before;
  std::vector<std::string> cells;
  std::vector<bool> is_number;
  Location where;

  std::size_t width() const { return cells.size(); }
  bool has_text_at(std::size_t at) const { return !is_number[at] && !means_missing(cells[at]); }
  bool is_title() const {
    return std::all_of(cells.begin() + 1, cells.end(), [](auto& cell) { return cell.empty(); });
  }
};
using SampledRows = std::span<const SampledRow>;

std::vector<SampledRow> sample_rows(TableReader reader) {
  std::vector<SampledRow> rows;
  for (TableReader& sampled : sample_of_rows(std::move(reader))) {
    SampledRow row{.before = std::move(sampled)};
    row.cells = row.before.cells();
    row.where = row.before.where();
    row.before.step_back();
    for (std::string cell : row.cells) {
      if (row.before.separator() == ';') std::ranges::replace(cell, ',', '.');
      row.is_number.push_back(parse_number(cell) || lower_case(cell) == "nan");
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

/// The first row that is mostly numbers, or else the first that has one and is as wide as the rest.
std::optional<std::size_t> first_row_of_numbers(SampledRows rows) {
  std::optional<std::size_t> mostly_text;
  for (std::size_t at = 0; at < std::min<std::size_t>(rows.size(), kRowsAboveTheData); ++at) {
    const std::size_t width = rows[at].width();
    const std::size_t numbers = std::ranges::count(rows[at].is_number, true);
    if (width < 2 || numbers == 0) continue;
    if (2 * numbers >= width) return at;
    const auto is_as_wide = [&](const SampledRow& row) { return row.width() == width; };
    if (!mostly_text &&
        2 * std::ranges::count_if(rows.subspan(at), is_as_wide) > std::ssize(rows.subspan(at)))
      mostly_text = at;
  }
  return mostly_text;
}

bool is_numeric_column(SampledRows rows, std::size_t at) {
  return std::ranges::none_of(
      rows, [&](const SampledRow& row) { return at < row.width() && row.has_text_at(at); });
}

bool heads(const SampledRow& row, SampledRows data) {
  if (std::ranges::count(row.is_number, true) == 0 && std::ranges::count(row.cells, "") == 0 &&
      std::ranges::none_of(row.cells, means_missing))
    return true;
  for (std::size_t at = 0; at < row.width(); ++at) {
    if (row.has_text_at(at) && data.front().is_number[at] && is_numeric_column(data, at))
      return true;
  }
  return false;
}

/// Whether the cells from `first` on are 0, 1, 2 and so on, as pandas names an array's columns.
bool counts_columns(const SampledRow& row, std::size_t first) {
  for (std::size_t at = first; at < row.width(); ++at) {
    if (row.cells[at] != std::to_string(at - first)) return false;
  }
  return row.width() >= 3;
}

/// Columns may be named by numbers, such as years or wavelengths.
bool is_header_of_numbers(SampledRows rows, std::size_t label) {
  static const std::set<std::string> words{"label", "labels", "class", "target"};
  const SampledRow& top = rows.front();
  if (top.cells.front().empty() && counts_columns(top, 1)) return true;
  if (label >= top.width()) return false;
  const auto has_that_label = [&](const SampledRow& row) {
    return label < row.width() && row.cells[label] == top.cells[label];
  };
  // No example counts far by chance, or to a label that no other has.
  constexpr std::size_t kLongCount = 5;
  if (counts_columns(top, 0))
    return top.width() >= kLongCount || std::ranges::none_of(rows.subspan(1), has_that_label);
  if (rows.size() < 3 || !top.has_text_at(label)) return false;
  return is_numeric_column(rows.subspan(1), label) ||
         (words.contains(lower_case(top.cells[label])) &&
          std::ranges::none_of(rows.subspan(1), has_that_label));
}

}  // namespace

DataTable::DataTable(std::string_view content, const std::string& source,
                     const std::string& label) {
  const std::optional<std::int64_t> column = parse_integer(label);
  if (!column) {
    named_.emplace(content, source, std::vector{label});
    start_at_row_names(TableReader(content, source, named_->separator()));
    return;
  }
  const auto fit = [&](const TableReader& reader) {
    return start_at_numbers(reader, *column - 1) ? 1 : 0;
  };
  if (!open_table(content, source, fit))
    throw InputError({source}, "found no row with numbers near the top");
}

bool DataTable::start_at_numbers(TableReader reader, std::size_t label) {
  const std::vector<SampledRow> sample = sample_rows(std::move(reader));
  const SampledRows rows = sample;
  const std::optional<std::size_t> found = first_row_of_numbers(rows);
  if (!found) return false;
  const SampledRows data = rows.subspan(*found);
  const auto is_in_table = [&](std::size_t at) {
    return rows[at].width() == data.front().width() && !rows[at].is_title();
  };
  std::size_t first = *found;
  if (is_header_of_numbers(data, label)) {
    ++first;
    if (first == rows.size()) return false;
  } else {
    // Examples with much text or many missing values may stand above that row.
    while (first > 0 && is_in_table(first - 1) && !heads(rows[first - 1], data)) --first;
  }
  const bool has_header = first > 0 && is_in_table(first - 1);
  if (!has_header && counts_columns(rows[first], 0)) {
    throw InputError(rows[first].where,
                     "this row may be an example, or the header that pandas gives an array; give "
                     "the columns names in the first line");
  }
  header_ = has_header ? rows[first - 1].cells : std::vector<std::string>(data.front().width());
  // Some programs end every row with a separator.
  const auto fills_last_column = [&](const SampledRow& row) {
    return row.width() >= header_.size() && !row.cells[header_.size() - 1].empty();
  };
  if (header_.back().empty() && std::ranges::none_of(rows.subspan(first), fills_last_column))
    header_.pop_back();
  rows_ = rows[first].before;
  return true;
}

/// R's write.table starts each row with its number, and gives that column no cell in the header.
bool DataTable::start_at_row_names(TableReader reader) {
  const std::vector<SampledRow> sample = sample_rows(std::move(reader));
  const auto top = std::ranges::find(sample, named_->header(), &SampledRow::cells);
  if (sample.end() - top < 3) return false;
  std::int64_t last = 0;
  for (const SampledRow& row : SampledRows(top + 1, sample.end())) {
    const std::int64_t number = parse_integer(row.cells.front()).value_or(0);
    if (row.width() != top->width() + 1 || row.cells.back().empty() || number <= last) return false;
    last = number;
  }
  header_ = top->cells;
  header_.insert(header_.begin(), "");
  rows_ = top[1].before;
  named_.reset();
  return true;
}

bool DataTable::next() {
  if (named_) return named_->next();
  if (!rows_->next()) return false;
  rows_->require_width(header_.size(), header_.size());
  return true;
}

}  // namespace starling
