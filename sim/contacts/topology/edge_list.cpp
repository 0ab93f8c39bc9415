#include "sim/contacts/topology/edge_list.h"

#include <algorithm>
#include <array>
#include <set>
#include "sim/base/log.h"
#include "sim/contacts/device_names.h"
#include "sim/io/strings.h"
#include "sim/io/tables/table_reader.h"

namespace starling {
namespace {

constexpr std::size_t kMostTitleRows = 4;

/// The two columns that hold devices.
using EndColumns = std::pair<std::size_t, std::size_t>;

std::optional<EndColumns> ends_named_by(const GraphRow& header) {
  constexpr auto kUsualNames =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"source", "target"},
                                                                    {"source", "destination"},
                                                                    {"from", "to"},
                                                                    {"src", "dst"},
                                                                    {"node1", "node2"},
                                                                    {"client1", "client2"},
                                                                    {"device1", "device2"},
                                                                    {"user1", "user2"},
                                                                    {"id1", "id2"},
                                                                    {"nodea", "nodeb"},
                                                                    {"u", "v"},
                                                                    {"a", "b"},
                                                                    {"i", "j"}});
  std::vector<std::string> names;
  for (const std::string& cell : header.cells) std::erase(names.emplace_back(slug(cell)), '-');
  for (const auto& [first, second] : kUsualNames) {
    const EndColumns ends(std::ranges::find(names, first) - names.begin(),
                          std::ranges::find(names, second) - names.begin());
    if (std::max(ends.first, ends.second) < names.size()) return ends;
  }
  return std::nullopt;
}

bool names_a_device_of(const GraphRow& row, GraphRows others) {
  const auto ends = [](const GraphRow& each) {
    return std::span(each.cells).first(std::min<std::size_t>(2, each.cells.size()));
  };
  return std::ranges::any_of(others, [&](const GraphRow& other) {
    return other.cells != row.cells &&
           std::ranges::find_first_of(ends(other), ends(row)) != ends(other).end();
  });
}

/// Whether the first row is words that stand apart from the rows below it.
bool starts_with_title(GraphRows rows) {
  if (rows.size() < 2) return false;
  const std::vector<std::string>& cells = rows.front().cells;
  if (cells.size() > 1 && cells[0] == "-" && cells[1] == "-") return true;  // A row of units.
  if (number_in(cells[0]) || is_lost_name(cells[0]) || names_a_device_of(rows[0], rows.subspan(1)))
    return false;
  const std::size_t width = rows.back().cells.size();
  if (cells.size() == width && width > 1 && (number_in(cells[1]) || is_lost_name(cells[1])))
    return false;
  const GraphRows below = rows.subspan(std::min(rows.size() - 1, kMostTitleRows));
  const auto is_numbered = [](const GraphRow& row) { return number_in(row.cells[0]).has_value(); };
  const auto has_width = [width](const GraphRow& row) { return row.cells.size() == width; };
  return std::ranges::all_of(below, is_numbered) ||
         (cells.size() != width && std::ranges::all_of(below, has_width));
}

/// Takes what stands above the links off the top of a file, and then reads the rest by its shape.
class GraphReader {
 public:
  GraphReader(std::string_view content, const std::string& source, GraphFormat format)
      : file_(content, source),
        rows_(file_.rows()),
        format_(format),
        is_matrix_market_(content.starts_with("%%MatrixMarket")) {}

  EdgeList read() {
    if (file_.has_colons() && is_unstated()) format_ = GraphFormat::kAdjacencyList;
    EdgeList list = read_links();
    if (stated_devices_ > 0 && stated_devices_ < list.names.size())
      throw InputError(stated_at_, text("it says that there are {} devices, but names {}",
                                        stated_devices_, list.names.size()));
    list.devices = std::max(stated_devices_, list.names.size());
    return list;
  }

 private:
  bool is_unstated() const { return format_ == GraphFormat::kUnstated; }

  EdgeList read_links() {
    if (format_ != GraphFormat::kAdjacencyList) take_count();
    if (is_unstated() || format_ == GraphFormat::kEdges) {
      if (const std::optional<EndColumns> ends = take_header()) return read_edges(*ends);
    }
    if (const std::optional<AdjacencyMatrix> matrix = as_matrix())
      return read_adjacency_matrix(file_, *matrix);
    if (format_ == GraphFormat::kAdjacencyList) {
      if (!rows_.empty() && number_in(rows_.back().cells[0])) take_title();
      return read_adjacency_list(file_, rows_);
    }
    if (is_unstated() && likeness_to_adjacency_list(file_.rows()) == Likeness::kPlain) {
      stated_devices_ = 0;  // A lone number at the top is a device without links.
      return read_adjacency_list(file_, file_.rows());
    }
    take_title();
    if (stated_devices_ == 0) take_count();
    if (is_unstated() && is_adjacency_list()) return read_adjacency_list(file_, rows_);
    if (is_unstated()) doubt_first_row();
    return read_edges({0, 1});
  }

  void take_count() {
    if (rows_.empty()) return;
    const std::vector<std::string>& cells = rows_.front().cells;
    if (is_matrix_market_ && (cells.size() != 3 || cells[0] != cells[1]))
      throw InputError(file_.where(rows_.front()), "a Matrix Market graph must be square");
    const std::int64_t count = parse_integer(cells[0]).value_or(0);
    if ((cells.size() > 1 && !is_matrix_market_) || count < 1 || count > kMaxDevices) return;
    stated_devices_ = static_cast<int>(count);
    stated_at_ = file_.where(rows_.front());
    rows_ = rows_.subspan(1);
    if (is_matrix_market_) format_ = GraphFormat::kEdges;
  }

  void take_title() {
    const GraphRows all = rows_;
    while (all.size() - rows_.size() < kMostTitleRows && starts_with_title(rows_))
      rows_ = rows_.subspan(1);
    file_.warn_of_title(all.first(all.size() - rows_.size()));
  }

  std::optional<EndColumns> take_header() {
    for (std::size_t at = 0; at < std::min(rows_.size(), kMostTitleRows); ++at) {
      const GraphRow& row = rows_[at];
      const GraphRows below = rows_.subspan(at + 1);
      const std::optional<EndColumns> ends = ends_named_by(row);
      if (!ends) {
        if (number_in(row.cells[0]) || names_a_device_of(row, below)) break;
        continue;
      }
      const std::string first = lower_case(row.cells[ends->first]);
      const bool may_be_a_device = first != "source" && first != "from" && first != "src";
      if (may_be_a_device && is_named_below(row, *ends, below)) break;
      // Single letters could still be two devices that are linked only to each other.
      const bool is_doubtful = first.size() == 1 && !below.empty() && !number_in(below[0].cells[0]);
      if (is_doubtful)
        throw InputError(file_.where(row),
                         "this line could be a header or an edge; make it a comment, or put "
                         "'source target' above it");
      file_.warn_of_title(rows_.first(at));
      header_ = &row;
      rows_ = below;
      take_title();
      return ends;
    }
    return std::nullopt;
  }

  static bool is_named_below(const GraphRow& header, EndColumns ends, GraphRows below) {
    return std::ranges::any_of(below, [&](const GraphRow& row) {
      return row.cells != header.cells &&
             (std::ranges::count(row.cells, header.cells[ends.first]) > 0 ||
              std::ranges::count(row.cells, header.cells[ends.second]) > 0);
    });
  }

  std::optional<AdjacencyMatrix> as_matrix() const {
    const bool is_stated = format_ == GraphFormat::kAdjacencyMatrix;
    if (!is_stated && !is_unstated()) return std::nullopt;
    const std::optional<AdjacencyMatrix> matrix = find_adjacency_matrix(rows_);
    const Likeness likeness = matrix ? likeness_to_matrix(*matrix) : Likeness::kNone;
    if (matrix && (is_stated || likeness == Likeness::kPlain)) return matrix;
    if (likeness == Likeness::kEqual && likeness_to_adjacency_list(rows_) != Likeness::kPlain)
      refuse_as_either("an adjacency matrix", "adjacency-matrix");
    if (!rows_.empty() && (is_stated || looks_like_a_damaged_matrix())) refuse_matrix(is_stated);
    return std::nullopt;
  }

  /// A matrix is mostly zeros, or else has no column of ids; in edges, few rows link 0 to itself.
  bool looks_like_a_damaged_matrix() const {
    const auto starts_with_zeros = [](const GraphRow& row) {
      return row.cells.size() > 3 && number_in(row.cells[0]) == 0 && number_in(row.cells[1]) == 0;
    };
    const std::int64_t zero_rows = std::ranges::count_if(rows_, starts_with_zeros);
    return holds_only_bits(rows_, 1) || (zero_rows > 0 && 5 * zero_rows >= std::ssize(rows_));
  }

  [[noreturn]] void refuse_matrix(bool is_stated) const {
    const auto odd = std::ranges::find_if(rows_, [&](const GraphRow& row) {
      return row.cells.size() != rows_.size() ||
             !std::ranges::all_of(
                 row.cells, [](const std::string& cell) { return number_in(cell).has_value(); });
    });
    throw InputError(
        file_.where(odd == rows_.end() ? rows_.front() : *odd),
        text("an adjacency matrix of {0} rows must have {0} numbers in each{1}", rows_.size(),
             is_stated ? "" : "; if the file is not one, set 'format: edges'"));
  }

  bool is_adjacency_list() const {
    const Likeness likeness = likeness_to_adjacency_list(rows_);
    if (likeness == Likeness::kEqual) refuse_as_either("an adjacency list", "adjacency-list");
    return likeness == Likeness::kPlain;
  }

  [[noreturn]] void refuse_as_either(const char* shape, const char* format) const {
    throw InputError({file_.source()}, text("this could be {}, or edges with further columns; set "
                                            "'format: {}' or 'format: edges'",
                                            shape, format));
  }

  /// It may be the counts of devices and of edges, or a header in words of its own.
  void doubt_first_row() const {
    if (rows_.size() < 3 || rows_[0].cells.size() < 2 || stated_devices_ > 0) return;
    const std::vector<std::string>& cells = rows_[0].cells;
    const GraphRows below = rows_.subspan(1);
    const auto is_within_count = [&](const GraphRow& row) {
      return row.cells.size() > 1 && parse_integer(row.cells[0]) <= parse_integer(cells[0]) &&
             parse_integer(row.cells[1]) <= parse_integer(cells[0]);
    };
    if (cells.size() == 2 && parse_integer(cells[0]) &&
        parse_integer(cells[1]) == std::ssize(below) && std::ranges::all_of(below, is_within_count))
      throw InputError(file_.where(rows_[0]),
                       "this line could count the devices and the edges, or be an edge; remove its "
                       "second number, or set 'format: edges'");
    if (!number_in(cells[0]) && !number_in(cells[1]) && !names_a_device_of(rows_[0], below))
      throw InputError(file_.where(rows_[0]),
                       text("no other row names {} or {}; if this line is a header, start it with "
                            "#, and if it is an edge, set 'format: edges'",
                            quote(cells[0]), quote(cells[1])));
  }

  EdgeList read_edges(EndColumns ends) const {
    EdgeList list;
    for (const GraphRow& row : rows_) {
      // Files that were joined repeat their header.
      if (header_ != nullptr && row.cells == header_->cells) continue;
      const Location where = file_.where(row);
      if (row.cells.size() <= std::max(ends.first, ends.second))
        throw InputError(where,
                         "a row must name two devices; for a device and its neighbours, set "
                         "'format: adjacency-list'");
      const std::string& first = row.cells[ends.first];
      if (first.find_first_of("([") == 0 && first.find_first_of(")]") == std::string::npos)
        throw InputError(where, text("{} is only part of a name; write two plain names or numbers "
                                     "a row, or put each name in double quotes",
                                     quote(first)));
      const int a = device_in_cell(list.names, first, where);
      list.edges.emplace_back(a, device_in_cell(list.names, row.cells[ends.second], where));
    }
    return list;
  }

  GraphText file_;
  GraphRows rows_;
  GraphFormat format_;
  bool is_matrix_market_;
  const GraphRow* header_ = nullptr;
  int stated_devices_ = 0;
  Location stated_at_;
};

}  // namespace

EdgeList read_edge_list(std::string_view content, const std::string& source, GraphFormat format) {
  EdgeList list = GraphReader(content, source, format).read();
  if (list.devices == 0) throw InputError({source}, "it holds no edges");
  if (std::erase_if(list.edges, [](const Edge& edge) { return edge.first == edge.second; }) > 0)
    log_warning(source + ": a device is linked to itself; skipped such links");
  std::set<Edge> seen;
  std::erase_if(list.edges, [&](const Edge& edge) {
    return !seen.insert(std::minmax(edge.first, edge.second)).second;
  });
  return list;
}

}  // namespace starling
