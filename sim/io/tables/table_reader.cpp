#include "sim/io/tables/table_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

void trim_cell(std::string& cell) {
  std::string_view inner = trimmed(cell);
  while (inner.starts_with(kNoBreakSpace)) inner = trimmed(inner.substr(2));
  while (inner.ends_with(kNoBreakSpace)) inner = trimmed(inner.substr(0, inner.size() - 2));
  if (inner.size() != cell.size()) cell = std::string(inner);
}

/// A row whose first cell is a spreadsheet's error is data, to be refused and not dropped.
bool is_comment(std::string_view line) {
  if (!line.starts_with('#')) return line.starts_with('%') || line.starts_with("//");
  return !starts_with_spreadsheet_error(line);
}

/// Whether a run of digits and points could be a whole number such as 1.500.
bool may_group_thousands(std::string_view number) {
  const std::size_t point = number.find('.');
  return point >= 1 && point <= 3 && number.size() == point + 4 && number.front() != '0';
}

}  // namespace

TableReader::TableReader(std::string_view content, std::string source, char separator,
                         Author author)
    : content_(content), source_(std::move(source)), separator_(separator), author_(author) {}

bool TableReader::next() { return advance(false); }

bool TableReader::next_or_comment() { return advance(true); }

void TableReader::step_back() {
  position_ = row_start_;
  next_line_ = line_;
}

std::size_t TableReader::filled_cells() const {
  std::size_t filled = cells_.size();
  while (filled > 0 && cells_[filled - 1].empty()) --filled;
  return filled;
}

void TableReader::require_width(std::size_t width, std::size_t needed) const {
  if (cells_.size() >= needed && filled_cells() <= width) return;
  throw InputError(
      where(), text("this row has {} cells, but the table has {} columns", filled_cells(), width));
}

bool TableReader::advance(bool keep_comments) {
  while (position_ < content_.size()) {
    row_start_ = position_;
    line_ = next_line_++;
    skip_blanks();
    const std::string_view rest = content_.substr(position_);
    if (author_ == Author::kPerson && is_comment(rest)) {
      const bool names_first_column =
          rest.size() > 1 && rest[1] == separator_ && separator_ != kBlankSeparator;
      if (!keep_comments) {
        position_ = std::min(content_.find('\n', position_), content_.size()) + 1;
        continue;
      }
      if (!names_first_column) {
        position_ = std::min(content_.find_first_not_of("#%/", position_), content_.size());
      }
    }
    read_row();
    if (std::ranges::any_of(cells_, [](const std::string& cell) { return !cell.empty(); })) {
      return true;
    }
  }
  return false;
}

void TableReader::skip_blanks() {
  while (author_ == Author::kPerson && !at_line_end() &&
         (content_[position_] == ' ' || (content_[position_] == '\t' && separator_ != '\t'))) {
    ++position_;
  }
}

bool TableReader::at_separator() const {
  const char letter = content_[position_];
  return letter == separator_ || (separator_ == kBlankSeparator && letter == '\t');
}

void TableReader::read_row() {
  cells_.clear();
  while (true) {
    skip_blanks();
    if (separator_ == kBlankSeparator && at_line_end()) break;
    std::string& cell = cells_.emplace_back();
    if (!at_line_end() && content_[position_] == '"') read_quoted(cell);
    while (!at_line_end() && !at_separator()) cell += content_[position_++];
    if (author_ == Author::kPerson) trim_cell(cell);
    if (at_line_end()) break;
    ++position_;
  }
  position_ += content_.substr(position_).starts_with("\r\n") ? 2 : 1;
}

void TableReader::read_quoted(std::string& cell) {
  for (++position_; position_ < content_.size(); ++position_) {
    const char letter = content_[position_];
    if (letter == '"' && !content_.substr(++position_).starts_with('"')) return;
    if (letter == '\n') ++next_line_;
    cell += letter;
  }
  throw OpenQuote(where(), "a quote opens on this line and never closes");
}

std::optional<long double> TableReader::number(std::size_t column) {
  const std::string& cell = cells_.at(column);
  if (separator_ != ';') return parse_number(cell);
  std::string with_point = cell;
  std::ranges::replace(with_point, ',', '.');
  const auto value = parse_number(with_point);
  if (!value) return std::nullopt;
  if (cell.find(',') != std::string::npos) decimal_comma_line_ = line_;
  if (cell.find('.') != std::string::npos && std::exchange(decimal_point_line_, line_) == 0)
    refuse_points_that_may_group(cell);
  if (decimal_point_line_ > 0 && decimal_comma_line_ > 0) {
    throw InputError(where(), text("numbers have a point on line {} and a comma on line {}; use "
                                   "one decimal mark and no thousands separators",
                                   decimal_point_line_, decimal_comma_line_));
  }
  return value;
}

void TableReader::refuse_points_that_may_group(const std::string& cell) const {
  if (cells_.size() < 2 || decimal_comma_line_ > 0) return;
  constexpr std::string_view kDigits = "0123456789";
  for (std::size_t point = content_.find('.'); point != std::string_view::npos;
       point = content_.find('.', point + 1)) {
    const std::size_t first = point == 0 ? 0 : content_.find_last_not_of(kDigits, point - 1) + 1;
    const std::string_view number =
        content_.substr(first, content_.find_first_not_of(kDigits, point + 1) - first);
    if (!number.ends_with('.') && !may_group_thousands(number)) return;
  }
  throw InputError(where(),
                   text("the point in {} could be a decimal mark, or group thousands; write "
                        "commas for such points if it is the first, and remove them if not",
                        quote(cell)));
}

void TableReader::warn_of_title(int first_kept_line) const {
  TableReader above(content_, source_, separator_);
  if (!above.next() || above.line_ >= first_kept_line) return;
  const Location first = above.where();
  const std::vector<std::string> cells = above.cells_;
  int lines = 1;
  while (above.next() && above.line_ < first_kept_line) ++lines;
  warn_of_skipped_title(first, cells, lines);
}

void warn_of_skipped_title(const Location& where, std::vector<std::string> first_row,
                           std::int64_t lines) {
  std::erase(first_row, "");
  log_warning(where.say(text("skipped {}{} as a title; start such lines with # to say so",
                             quote(joined(first_row, " ")),
                             lines > 1 ? text(" ({} lines in all)", lines) : "")));
}

bool means_missing(std::string_view cell) {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "\\n", "?"});
  if (!cell.empty() && cell.front() >= '0' && cell.front() <= '9') return false;
  return std::ranges::count(kWords, lower_case(trimmed(cell))) > 0 ||
         starts_with_spreadsheet_error(cell);
}

bool is_lost_name(std::string_view cell) {
  if (cell == "Na" || cell == "Nan") return false;
  return means_missing(cell) || cell == "None" || cell == "NaT" || cell == "-";
}

bool starts_with_spreadsheet_error(std::string_view string) {
  constexpr std::array kErrors{"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",  "#NAME?",
                               "#NUM!", "#NULL!",  "#SPILL!", "#CALC!", "#ERROR!"};
  return std::ranges::any_of(kErrors, [&](const char* error) { return string.starts_with(error); });
}

}  // namespace starling
