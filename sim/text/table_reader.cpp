#include "sim/text/table_reader.h"

#include <algorithm>
#include <utility>

#include <array>
#include "sim/text/strings.h"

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
  constexpr std::array kErrors{"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",  "#NAME?",
                               "#NUM!", "#NULL!",  "#SPILL!", "#CALC!", "#ERROR!"};
  return std::ranges::none_of(kErrors, [&](const char* error) { return line.starts_with(error); });
}

}  // namespace

TableReader::TableReader(std::string_view content, std::string source, char separator)
    : content_(content), source_(std::move(source)), separator_(separator) {}

bool TableReader::next() { return advance(false); }

bool TableReader::next_or_comment() { return advance(true); }

bool TableReader::advance(bool keep_comments) {
  while (position_ < content_.size()) {
    line_ = next_line_++;
    skip_blanks();
    const std::string_view rest = content_.substr(position_);
    if (is_comment(rest)) {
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
  while (!at_line_end() &&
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
    trim_cell(cell);
    if (at_line_end()) break;
    ++position_;
  }
  ++position_;
}

void TableReader::read_quoted(std::string& cell) {
  for (++position_; position_ < content_.size(); ++position_) {
    const char letter = content_[position_];
    if (letter == '"' && !content_.substr(++position_).starts_with('"')) return;
    if (letter == '\n') ++next_line_;
    cell += letter;
  }
  throw InputError(where(), "a quote opens on this line and never closes");
}

std::optional<long double> TableReader::number(std::size_t column) {
  const std::string& cell = cells_.at(column);
  if (separator_ != ';') return parse_number(cell);
  std::string with_point = cell;
  std::ranges::replace(with_point, ',', '.');
  const auto value = parse_number(with_point);
  if (!value) return std::nullopt;
  if (cell.find('.') != std::string::npos) decimal_point_line_ = line_;
  if (cell.find(',') != std::string::npos) decimal_comma_line_ = line_;
  if (decimal_point_line_ > 0 && decimal_comma_line_ > 0) {
    throw InputError(where(), text("numbers have a point on line {} and a comma on line {}; use "
                                   "one decimal mark and no thousands separators",
                                   decimal_point_line_, decimal_comma_line_));
  }
  return value;
}

}  // namespace starling
