#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sim/contacts/contacts.h"
#include "sim/contacts/device_names.h"
#include "sim/contacts/topology/graph_rows.h"

namespace starling {

struct EdgeList {
  DeviceNames names;
  std::vector<Edge> edges;  ///< Of indices into `names`, each once.
  int devices = 0;          ///< Those named, or more if the first line gives a count.
  bool has_names = true;    ///< Otherwise `names` only count the rows of a matrix.
};

enum class GraphFormat : std::uint8_t {
  kUnstated,         ///< Whichever the file plainly has; an InputError if it could have two.
  kEdges,            ///< Two devices a row; further cells, such as weights, are ignored.
  kAdjacencyList,    ///< A device, then its neighbours.
  kAdjacencyMatrix,  ///< A cell that is not zero is a link.
};

EdgeList read_edge_list(std::string_view content, const std::string& source,
                        GraphFormat format = GraphFormat::kUnstated);

/// How well a file's rows suit a format, as against being edges with weights.
enum class Likeness : std::uint8_t { kNone, kEqual, kPlain };

/// A square of numbers at the end of a file.
struct AdjacencyMatrix {
  GraphRows title;
  const GraphRow* header = nullptr;
  GraphRows body;
  bool has_row_names = false;

  long double at(std::size_t row, std::size_t column) const;
};

std::optional<AdjacencyMatrix> find_adjacency_matrix(GraphRows rows);
Likeness likeness_to_matrix(const AdjacencyMatrix& matrix);
/// Whether all are rows of three or more cells that hold 0 or 1, which edges would not be. Up to
/// `most_slips` cells may be no number at all.
bool holds_only_bits(GraphRows rows, int most_slips = 0);
Likeness likeness_to_adjacency_list(GraphRows rows);

/// These give every link that the file lists, with repeats.
EdgeList read_adjacency_matrix(const GraphText& file, const AdjacencyMatrix& matrix);
EdgeList read_adjacency_list(const GraphText& file, GraphRows rows);

}  // namespace starling
