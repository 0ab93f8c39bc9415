#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/settings/node.h"

namespace starling {

/// What a file with types says of one of its columns.
struct ColumnType {
  enum class Kind : std::uint8_t { kPlain, kCategory, kList, kImage, kUnreadable };

  Kind kind = Kind::kPlain;
  std::string name;  ///< The type as the file spells it, for errors.
  /// If there are any, the column's numbers, or its lists', count through these classes.
  std::vector<std::string> class_names;
  bool is_of_folder =
      false;  ///< A folder such as site=a gives it, and it is a feature only if named.
};

/// An item of a cell that is a list. A missing one has neither a number nor text.
struct ListItem {
  std::optional<long double> number;
  std::string text;
};

/// A table of examples in any format, which is read row by row.
class ExampleTable {
 public:
  ExampleTable() = default;
  ExampleTable(const ExampleTable&) = delete;
  ExampleTable& operator=(const ExampleTable&) = delete;
  virtual ~ExampleTable() = default;

  /// Empty strings if it has none.
  virtual const std::vector<std::string>& header() const = 0;
  /// By name, in any letter case or punctuation.
  std::optional<std::size_t> find(std::string_view column) const;
  virtual const ColumnType& type(std::size_t column) const;

  /// Moves to the next row. False at the end.
  virtual bool next() = 0;
  /// As text, or the bytes of an image. It is empty for a null.
  virtual const std::string& cell(std::size_t column) = 0;
  virtual std::optional<long double> number(std::size_t column) = 0;
  /// A list column's cell, with nested lists flattened. Nothing for a null.
  virtual std::optional<std::span<const ListItem>> items(std::size_t /*column*/) {
    return std::nullopt;
  }
  virtual Location where() const = 0;

  /// By name, or by number from 1.
  std::size_t column(const Node& given) const;
  /// One column or a list of them, where ranges such as 2-114 may stand too.
  std::vector<std::size_t> columns(const Node& given) const;
  /// Such as "column 3 'age'".
  std::string name_of_column(std::size_t column) const;
  /// A cell that is true or false counts as 1 or 0. Nothing for one beyond the range of a float.
  std::optional<double> value_at(std::size_t column);
  /// A cell that must not be missing. `what` is what the row would then lack.
  const std::string& required(std::size_t column, const char* what);

 private:
  using ColumnsByName = std::unordered_multimap<std::string, std::size_t>;

  // The first search fills these, since a table may have 100,000 columns.
  mutable ColumnsByName by_name_;
  mutable ColumnsByName by_slug_;
};

/// Such as "ward.csv:12".
std::string place_as_text(const Location& where);

/// Nothing for a number beyond the range of a float.
std::optional<float> as_float(std::optional<long double> number);

}  // namespace starling
