#include "models/data/example_table.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include "sim/text/missing_values.h"
#include "sim/text/strings.h"

namespace starling {

std::optional<std::size_t> ExampleTable::find(std::string_view column) const {
  const bool is_ascii =
      std::ranges::all_of(column, [](unsigned char letter) { return letter < 0x80; });
  const auto is_it = [&](const std::string& cell) {
    return composed_form(cell) == composed_form(column) ||
           (is_ascii && !slug(column).empty() && slug(cell) == slug(column));
  };
  if (std::ranges::count_if(header(), is_it) > 1)
    throw InputError(where(), "two columns are called " + quote(column));
  const auto found = std::ranges::find_if(header(), is_it);
  if (found == header().end()) return std::nullopt;
  return found - header().begin();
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
  for (const Node& item : given.is_scalar() ? std::vector{given} : given.items) {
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

std::optional<float> ExampleTable::float_at(std::size_t column) {
  if (const std::optional<long double> value = number(column)) return as_float(value);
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
