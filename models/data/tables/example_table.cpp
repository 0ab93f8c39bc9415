#include "models/data/tables/example_table.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include "sim/io/strings.h"
#include "sim/io/tables/table_reader.h"

namespace starling {

std::optional<std::size_t> ExampleTable::find(std::string_view column) const {
  for (std::size_t at = by_name_.size(); at < header().size(); ++at) {
    by_name_.emplace(composed_form(header()[at]), at);
    by_slug_.emplace(slug(header()[at]), at);
  }
  const bool is_ascii =
      std::ranges::all_of(column, [](unsigned char letter) { return letter < 0x80; });
  const auto [first, end] = is_ascii && !slug(column).empty()
                                ? by_slug_.equal_range(slug(column))
                                : by_name_.equal_range(composed_form(column));
  if (first == end) return std::nullopt;
  if (std::next(first) == end) return first->second;
  // Genes such as HLA-A and HLA_A are told apart by their exact spelling.
  if (by_name_.count(composed_form(column)) != 1)
    throw InputError(where(), "two columns are called " + quote(column));
  return by_name_.find(composed_form(column))->second;
}

const ColumnType& ExampleTable::type(std::size_t /*column*/) const {
  static const ColumnType plain;
  return plain;
}

std::size_t ExampleTable::column(const Node& given) const {
  const std::int64_t number = parse_integer(given.text).value_or(0);
  if (number >= 1 && number <= std::ssize(header())) return number - 1;
  if (const auto found = given.is_scalar() ? find(given.text) : std::nullopt) return *found;
  throw InputError(given.where, text("{} has no column {}; {}", where().source,
                                     quote(given.is_scalar() ? given.text : to_flow_yaml(given)),
                                     suggest(given.text, header())));
}

std::vector<std::size_t> ExampleTable::columns(const Node& given) const {
  std::vector<std::size_t> found;
  for (const Node& item : given.is_scalar() ? std::span(&given, 1) : std::span(given.items)) {
    const std::vector<std::string> ends = split(item.text, '-');
    const bool is_range =
        ends.size() == 2 && parse_integer(ends[0]) && parse_integer(ends[1]) && !find(item.text);
    const std::size_t last = column(is_range ? Node::scalar(ends[1], item.where) : item);
    for (std::size_t at = is_range ? column(Node::scalar(ends[0], item.where)) : last; at <= last;
         ++at)
      found.push_back(at);
  }
  return found;
}

std::string ExampleTable::name_of_column(std::size_t column) const {
  return text("column {} {}", column + 1, quote(header()[column]));
}

std::optional<double> ExampleTable::value_at(std::size_t column) {
  if (const std::optional<long double> value = number(column))
    return as_float(value) ? std::optional(static_cast<double>(*value)) : std::nullopt;
  const std::string word = lower_case(cell(column));
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  return std::nullopt;
}

const std::string& ExampleTable::required(std::size_t column, const char* what) {
  if (type(column).kind > ColumnType::Kind::kCategory) {
    throw InputError(where(), text("{} is of the type {}, which cannot be a {} here",
                                   name_of_column(column), type(column).name, what));
  }
  if (means_missing(cell(column))) {
    throw InputError(where(), text("this row has no {}: {} in {} stands for a missing value", what,
                                   quote(cell(column)), name_of_column(column)));
  }
  return cell(column);
}

std::string place_as_text(const Location& where) {
  return where.line > 0 ? text("{}:{}", where.source, where.line) : where.source;
}

std::optional<float> as_float(std::optional<long double> number) {
  if (!number || std::abs(*number) > std::numeric_limits<float>::max()) return std::nullopt;
  return static_cast<float>(*number);
}

}  // namespace starling
