#include "sim/contacts/topology/graph_rows.h"

#include <algorithm>

#include "sim/io/strings.h"
#include "sim/io/tables/headed_table.h"
#include "sim/io/tables/table_reader.h"

namespace starling {
namespace {

std::vector<Cells> first_graph_rows(const TableReader& reader) {
  std::vector<Cells> rows;
  for (const TableReader& row : sample_of_rows(reader)) rows.push_back(row.cells());
  return rows;
}

struct ForeignFormat {
  std::string name;
  std::string networkx_call;
};

std::optional<ForeignFormat> foreign_format(std::string_view content) {
  const std::string top = lower_case(trimmed(content.substr(0, 4096)));
  const auto has = [&](const char* words) { return top.find(words) != std::string::npos; };
  if (has("<graphml")) return {{"GraphML", "nx.read_graphml(p)"}};
  if (has("<gexf")) return {{"GEXF", "nx.read_gexf(p)"}};
  if (top.starts_with("<?xml")) return {{"XML"}};
  if (top.starts_with('{')) return {{"JSON"}};
  const auto rows = first_graph_rows(TableReader(top, "", kBlankSeparator));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::string& word = rows[i].front();
    const std::string& after = rows[i].size() > 1 || i + 1 == rows.size()
                                   ? rows[i][std::min<std::size_t>(1, rows[i].size() - 1)]
                                   : rows[i + 1].front();
    if (word == "graph[" || (word == "graph" && after.starts_with('[')))
      return {{"GML", "nx.read_gml(p, 'id')"}};
    if ((word == "graph" || word == "digraph" || word == "strict") &&
        (has(" -- ") || has("->") || rows[i].back() == "{"))
      return {{"Graphviz DOT", "nx.nx_pydot.read_dot(p)"}};
    if (word == "*vertices") return {{"Pajek", "nx.read_pajek(p)"}};
    if (word == "p" && rows[i].size() == 4 && (after == "edge" || after == "sp" || after == "col"))
      return {{"DIMACS"}};
  }
  if (top.starts_with("%%matrixmarket matrix array")) return {{"Matrix Market array"}};
  return std::nullopt;
}

void refuse_foreign_format(std::string_view content, const std::string& source) {
  const std::optional<ForeignFormat> format = foreign_format(content);
  if (!format) return;
  const std::string command = text(
      " with: python -c \"import networkx as nx; p = '{}'; nx.write_adjlist("
      "nx.convert_node_labels_to_integers({}), 'graph.txt')\", and set 'format: "
      "adjacency-list'",
      source, format->networkx_call);
  throw InputError({source},
                   text("this is a {} file, which Starling does not read. Turn it into a "
                        "list{}",
                        format->name, format->networkx_call.empty() ? " of edges" : command));
}

/// Whether a row was cut inside what follows two names and a blank, as in "0 1 {'a': 1, 'b': 2}".
bool is_cut_in_attributes(const std::vector<std::string>& cells) {
  const auto rows = first_graph_rows(TableReader(cells[0], "", kBlankSeparator));
  if (rows.empty() || rows[0].size() < 2) return false;
  const std::vector<std::string>& words = rows[0];
  if (parse_number(words[0]) && parse_number(words[1])) return true;
  if (words.size() < 3) return false;
  const bool has_decimal_comma = parse_integer(words.back()) && parse_integer(cells[1]);
  return has_decimal_comma || words[2].find_first_of("{[#=") != std::string::npos;
}

/// The more rows a separator splits, the better it fits.
TableReader open_graph(std::string_view content, const std::string& source) {
  const auto fit = [](const TableReader& reader) {
    const auto is_split = [&](const Cells& cells) {
      return cells.size() > 1 &&
             (reader.separator() == kBlankSeparator || !is_cut_in_attributes(cells));
    };
    const auto rows =
        static_cast<double>(std::ranges::count_if(first_graph_rows(reader), is_split));
    return rows / (rows + 1);
  };
  return open_table(content, source, fit).value_or(TableReader(content, source, kBlankSeparator));
}

bool has_colon_after_each_device(std::string_view content) {
  const auto rows = first_graph_rows(TableReader(content, "", kBlankSeparator));
  return !rows.empty() && std::ranges::all_of(rows, [](const std::vector<std::string>& cells) {
    return (cells[0].ends_with(':') && cells[0].find(':') + 1 == cells[0].size()) ||
           (cells.size() > 1 && cells[1] == ":");
  });
}

}  // namespace

GraphText::GraphText(std::string_view content, const std::string& source)
    : source_(source), has_colons_(has_colon_after_each_device(content)) {
  refuse_foreign_format(content, source);
  std::string unpunctuated;
  if (has_colons_) {
    unpunctuated = content;
    std::ranges::replace_if(
        unpunctuated,
        [](char letter) { return std::string_view(":,[]").find(letter) != std::string::npos; },
        ' ');
    content = unpunctuated;
  }
  for (TableReader reader = open_graph(content, source); reader.next();) {
    std::vector<std::string> cells = reader.cells();
    const auto starts_a_remark = [](const std::string& cell) {
      return cell.starts_with('{') ||
             (cell.starts_with('#') && !starts_with_spreadsheet_error(cell));
    };
    if (cells.size() > 2)
      cells.erase(std::find_if(cells.begin() + 2, cells.end(), starts_a_remark), cells.end());
    while (cells.size() > 1 && cells.back().empty()) cells.pop_back();
    rows_.push_back({reader.where().line, std::move(cells)});
  }
}

void GraphText::warn_of_title(GraphRows title) const {
  if (!title.empty())
    warn_of_skipped_title(where(title.front()), title.front().cells, std::ssize(title));
}

std::optional<long double> number_in(std::string cell) {
  std::ranges::replace(cell, ',', '.');
  return parse_number(cell);
}

}  // namespace starling
