#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/errors.h"

namespace starling {

/// Stands for any run of spaces and tabs.
inline constexpr char kBlankSeparator = ' ';

/// A cell starts with a quote that nothing closes, as it may under the wrong separator.
class OpenQuote : public InputError {
 public:
  using InputError::InputError;
};

/// Walks the rows of delimited text, skipping blank rows and comments. Cells lose their quotes
/// and the blanks around them.
class TableReader {
 public:
  /// A program's own tables are read as written: no row is a comment, and cells keep their blanks.
  enum class Author : std::uint8_t { kPerson, kProgram };

  TableReader(std::string_view content, std::string source, char separator,
              Author author = Author::kPerson);

  /// Moves to the next row; false at the end.
  bool next();
  /// Like next(), but stops at comments too and drops their marker: headers often hide in them.
  bool next_or_comment();
  /// Makes the next move stop at this row again.
  void step_back();

  const std::vector<std::string>& cells() const { return cells_; }
  /// Without the empty cells at the row's end.
  std::size_t filled_cells() const;
  /// Refuses a row that fills more than `width` cells, or that has fewer than `needed`.
  void require_width(std::size_t width, std::size_t needed) const;
  Location where() const { return {source_, line_}; }
  char separator() const { return separator_; }

  /// A cell of this row as a number. A decimal comma is read where a semicolon separates; a file
  /// that mixes it with points is an error, because one of them may be grouping thousands.
  std::optional<long double> number(std::size_t column);

  /// Says which rows above `first_kept_line` were passed over, since they may have been data.
  void warn_of_title(int first_kept_line) const;

 private:
  bool advance(bool keep_comments);
  void read_row();
  void read_quoted(std::string& cell);
  void skip_blanks();
  bool at_separator() const;
  bool at_line_end() const {
    return position_ >= content_.size() || content_[position_] == '\n' ||
           content_[position_] == '\r';
  }
  void refuse_points_that_may_group(const std::string& cell) const;

  std::string_view content_;
  std::string source_;
  char separator_;
  Author author_;
  std::size_t position_ = 0;
  std::size_t row_start_ = 0;
  int line_ = 0;
  int next_line_ = 1;
  std::vector<std::string> cells_;
  int decimal_point_line_ = 0;
  int decimal_comma_line_ = 0;
};

/// For a reader that finds its title by other means than TableReader::warn_of_title().
void warn_of_skipped_title(const Location& where, std::vector<std::string> first_row,
                           std::int64_t lines);

/// Whether a cell is what R, pandas, a database or a spreadsheet writes in place of a value.
bool means_missing(std::string_view cell);
/// The same for a device's name. Na and Nan are people's names, and None is only a label's.
bool is_lost_name(std::string_view cell);

/// Such as #N/A or #REF!.
bool starts_with_spreadsheet_error(std::string_view string);

}  // namespace starling
