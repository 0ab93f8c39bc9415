#include "sim/contacts/topology/edge_list.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "sim/contacts/device_names.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::optional<long double> matrix_entry(const std::string& cell) {
  if (const auto number = number_in(cell)) return number;
  const std::string word = lower_case(cell);
  if (word != "true" && word != "false") return std::nullopt;
  return word == "true" ? 1 : 0;
}

bool is_matrix_entry(const std::string& cell) { return matrix_entry(cell).has_value(); }

/// The names of the columns, which may follow a corner cell.
std::span<const std::string> column_names(const GraphRow& header, std::size_t devices) {
  return std::span(header.cells).last(devices);
}

bool is_matrix_header(const GraphRow& row, const AdjacencyMatrix& matrix) {
  const std::size_t devices = matrix.body.size();
  if (row.cells.size() < devices || row.cells.size() > matrix.body.front().cells.size())
    return false;
  std::set<std::string> names;
  std::set<std::string> row_names;
  bool counts_up = true;
  const auto columns = column_names(row, devices);
  for (std::size_t i = 0; i < devices; ++i) {
    names.insert(DeviceNames::canonical(columns[i]));
    row_names.insert(DeviceNames::canonical(matrix.body[i].cells.front()));
    counts_up = counts_up && parse_number(columns[i]) == i + (columns[0] == "1" ? 1 : 0);
  }
  if (names.size() < devices) return false;
  if (matrix.has_row_names) return names == row_names;
  return counts_up || std::ranges::none_of(columns, is_matrix_entry);
}

std::optional<AdjacencyMatrix> find_square(GraphRows rows, bool has_row_names) {
  const std::size_t width = rows.back().cells.size();
  const std::size_t names = has_row_names ? 1 : 0;
  if (width == names || width - names > rows.size()) return std::nullopt;
  AdjacencyMatrix matrix{.title = rows.first(rows.size() - (width - names)),
                         .body = rows.last(width - names),
                         .has_row_names = has_row_names};
  const auto is_numbers = [&](const GraphRow& row) {
    return row.cells.size() == width &&
           std::ranges::all_of(std::span(row.cells).subspan(names), is_matrix_entry);
  };
  if (!std::ranges::all_of(matrix.body, is_numbers)) return std::nullopt;
  if (!matrix.title.empty() && is_matrix_header(matrix.title.back(), matrix)) {
    matrix.header = &matrix.title.back();
    matrix.title = matrix.title.first(matrix.title.size() - 1);
  }
  const auto is_data = [](const GraphRow& row) { return is_matrix_entry(row.cells.back()); };
  if (std::ranges::any_of(matrix.title, is_data) || (has_row_names && matrix.header == nullptr))
    return std::nullopt;
  return matrix;
}

/// Whether the first row and column have the same whole numbers after their corner, and these
/// either count up or stand beside nothing but 0 and 1.
bool could_start_with_names(const AdjacencyMatrix& matrix) {
  const std::size_t size = matrix.body.size();
  if (size < 4) return false;
  std::set<long double> names;
  bool counts_up = matrix.at(0, 1) == 0 || matrix.at(0, 1) == 1;
  bool has_only_bits = true;
  for (std::size_t i = 1; i < size; ++i) {
    const long double name = matrix.at(0, i);
    if (name != matrix.at(i, 0) || name != std::floor(name) || !names.insert(name).second)
      return false;
    counts_up = counts_up && name == matrix.at(0, 1) + (i - 1);
    for (std::size_t j = 1; j < size; ++j)
      has_only_bits = has_only_bits && (matrix.at(i, j) == 0 || matrix.at(i, j) == 1);
  }
  return counts_up || has_only_bits;
}

}  // namespace

long double AdjacencyMatrix::at(std::size_t row, std::size_t column) const {
  return *matrix_entry(body[row].cells[column + (has_row_names ? 1 : 0)]);
}

std::optional<AdjacencyMatrix> find_adjacency_matrix(GraphRows rows) {
  if (rows.empty()) return std::nullopt;
  const std::optional<AdjacencyMatrix> named = find_square(rows, true);
  const std::optional<AdjacencyMatrix> plain = find_square(rows, false);
  // The first row and column of any symmetric matrix are equal, as names would be. Names leave no
  // number in their corner.
  return plain ? plain : named;
}

Likeness likeness_to_matrix(const AdjacencyMatrix& matrix) {
  const std::size_t devices = matrix.body.size();
  if (matrix.has_row_names && (devices > 2 || matrix.header->cells[0].empty()))
    return Likeness::kPlain;
  if (matrix.header == nullptr && could_start_with_names(matrix)) return Likeness::kPlain;
  if (devices < 3) return Likeness::kNone;
  bool is_symmetric = true;
  bool has_empty_diagonal = true;
  bool starts_with_ids = true;
  for (std::size_t i = 0; i < devices; ++i) {
    has_empty_diagonal = has_empty_diagonal && matrix.at(i, i) == 0;
    for (std::size_t j = 0; j < i; ++j)
      is_symmetric = is_symmetric && matrix.at(i, j) == matrix.at(j, i);
    for (std::size_t j = 0; j < 2; ++j)
      starts_with_ids = starts_with_ids && matrix.at(i, j) == std::floor(matrix.at(i, j));
  }
  if (holds_only_bits(matrix.body) || !starts_with_ids || (is_symmetric && has_empty_diagonal))
    return Likeness::kPlain;
  return devices > 3 || is_symmetric || has_empty_diagonal ? Likeness::kEqual : Likeness::kNone;
}

bool holds_only_bits(GraphRows rows, int most_slips) {
  for (const GraphRow& row : rows) {
    if (row.cells.size() < 3) return false;
    for (const std::string& cell : row.cells) {
      const std::optional<long double> entry = matrix_entry(cell);
      if (entry ? entry != 0 && entry != 1 : --most_slips < 0) return false;
    }
  }
  return rows.size() > 2;
}

Likeness likeness_to_adjacency_list(GraphRows rows) {
  const auto width_of = [](const GraphRow& row) { return row.cells.size(); };
  if (rows.empty()) return Likeness::kNone;
  const auto [narrowest, widest] = std::ranges::minmax(rows | std::views::transform(width_of));
  if (widest < 3) return Likeness::kNone;

  // A list has one row for a device, and no repeats in a row. Its ids are all of one kind.
  std::map<std::string, std::set<std::string>> neighbours;
  for (const GraphRow& row : rows) {
    const auto [entry, is_new] = neighbours.try_emplace(row.cells[0]);
    entry->second.insert(row.cells.begin() + 1, row.cells.end());
    if (!is_new || entry->second.size() + 1 < row.cells.size() ||
        entry->second.contains(row.cells[0]))
      return Likeness::kNone;
  }
  bool all_have_rows = true;
  bool is_mutual = true;
  for (const auto& [device, others] : neighbours) {
    for (const std::string& other : others) {
      const auto theirs = neighbours.find(other);
      const bool has_row = theirs != neighbours.end();
      const bool is_alike =
          parse_integer(device) ? parse_integer(other).has_value() : !number_in(other);
      if (!has_row && !is_alike) return Likeness::kNone;
      all_have_rows = all_have_rows && has_row;
      is_mutual = is_mutual && has_row && theirs->second.contains(device);
    }
  }
  if (is_mutual || (all_have_rows && narrowest == 1)) return Likeness::kPlain;
  return Likeness::kEqual;
}

EdgeList read_adjacency_matrix(const GraphText& file, const AdjacencyMatrix& matrix) {
  file.warn_of_title(matrix.title);
  const std::size_t devices = matrix.body.size();
  if (matrix.header == nullptr && could_start_with_names(matrix)) {
    throw InputError(file.where(matrix.body.front()),
                     "the first row and column could be the devices' numbers, or weights; empty "
                     "the first cell if they are numbers, and otherwise put a row of names above");
  }
  EdgeList list{.has_names = matrix.header != nullptr};
  for (std::size_t i = 0; i < devices; ++i) {
    if (matrix.header == nullptr) {
      list.names.index_of(std::to_string(i));
    } else {
      device_in_cell(list.names, column_names(*matrix.header, devices)[i],
                     file.where(*matrix.header));
    }
  }
  std::set<Edge> directed;
  for (std::size_t i = 0; i < devices; ++i) {
    const int a =
        matrix.has_row_names ? list.names.index_of(matrix.body[i].cells[0]) : static_cast<int>(i);
    for (int b = 0; b < static_cast<int>(devices); ++b) {
      if (a != b && matrix.at(i, b) != 0) directed.emplace(a, b);
    }
  }
  // Half of a symmetric matrix says all that the whole does.
  const auto rises = [](const Edge& edge) { return edge.first < edge.second; };
  const bool is_triangular =
      std::ranges::all_of(directed, rises) || std::ranges::none_of(directed, rises);
  const auto one_way = std::ranges::find_if(
      directed, [&](const Edge& edge) { return !directed.contains({edge.second, edge.first}); });
  if (!is_triangular && one_way != directed.end()) {
    throw InputError(
        {file.source()},
        text("{} is linked to {} but not the other way, and every link goes both "
             "ways; make the matrix symmetric, as with numpy.maximum(A, A.T)",
             quote(list.names.name(one_way->first)), quote(list.names.name(one_way->second))));
  }
  list.edges.assign(directed.begin(), directed.end());
  return list;
}

EdgeList read_adjacency_list(const GraphText& file, GraphRows rows) {
  EdgeList list;
  for (const GraphRow& row : rows) {
    const Location where = file.where(row);
    const int device = device_in_cell(list.names, row.cells[0], where);
    for (const std::string& cell : std::span(row.cells).subspan(1))
      list.edges.emplace_back(device, device_in_cell(list.names, cell, where));
  }
  return list;
}

}  // namespace starling
