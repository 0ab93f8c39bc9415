#include "sim/contacts/edge_list.h"

#include <algorithm>
#include <set>
#include "sim/log.h"
#include "sim/text/strings.h"
#include "sim/text/table_reader.h"

namespace starling {
namespace {

/// The separator that splits the most rows.
char separator_of_edges(std::string_view content, const std::string& source) {
  std::pair<int, char> best{0, kBlankSeparator};
  for (const char separator : kSeparators) {
    TableReader reader(content, source, separator);
    int rows = 0;
    for (int row = 0; row < 100 && reader.next(); ++row) rows += reader.cells().size() > 1 ? 1 : 0;
    if (rows > best.first) best = {rows, separator};
  }
  return best.second;
}

bool is_edge_header(const std::vector<std::string>& cells) {
  const std::set<std::string> headers{
      "source target",   "from to", "src dst", "node1 node2", "client1 client2",
      "device1 device2", "u v",     "a b",     "i j"};
  return headers.contains(lower_case(cells[0] + " " + cells[1]));
}

}  // namespace

EdgeList read_edge_list(std::string_view content, const std::string& source) {
  TableReader reader(content, source, separator_of_edges(content, source));
  std::vector<std::pair<Location, std::vector<std::string>>> rows;
  EdgeList list;
  while (reader.next()) {
    std::vector<std::string> cells = reader.cells();
    while (cells.back().empty()) cells.pop_back();
    const std::int64_t count = parse_integer(cells[0]).value_or(0);
    if (rows.empty() && list.devices == 0 && cells.size() == 1 && count > 0 &&
        count <= kMaxDevices) {
      list.devices = static_cast<int>(count);
    } else {
      rows.emplace_back(reader.where(), std::move(cells));
    }
  }
  // Words above numbered devices are a title or a header. Above named ones, only a usual header is.
  const auto is_numbered = [](const auto& row) { return parse_number(row.second[0]).has_value(); };
  const auto first_numbered = std::ranges::find_if(rows, is_numbered);
  if (first_numbered != rows.end() && first_numbered - rows.begin() <= 3 &&
      std::all_of(first_numbered, rows.end(), is_numbered)) {
    rows.erase(rows.begin(), first_numbered);
  } else if (!rows.empty() && rows[0].second.size() > 1 && is_edge_header(rows[0].second)) {
    if (lower_case(rows[0].second[0]).size() == 1)
      throw InputError(rows[0].first,
                       "this line could be a header or an edge; make it a comment, or put 'source "
                       "target' above it");
    rows.erase(rows.begin());
  }

  std::set<Edge> seen;
  for (const auto& [where, cells] : rows) {
    if (cells.size() < 2 || cells[0].empty() || cells[1].empty())
      throw InputError(where, "a row must name two devices");
    const Edge edge{list.names.index_of(cells[0]), list.names.index_of(cells[1])};
    if (edge.first == edge.second) {
      log_warning(source + ": a device is linked to itself; skipped such rows");
    } else if (seen.insert(std::minmax(edge.first, edge.second)).second) {
      list.edges.push_back(edge);
    }
  }
  if (list.devices > 0 && list.devices < list.names.size())
    throw InputError({source, 1}, text("it says that there are {} devices, but names {}",
                                       list.devices, list.names.size()));
  list.devices = std::max(list.devices, list.names.size());
  if (list.devices == 0) throw InputError({source}, "it holds no edges");
  return list;
}

}  // namespace starling
