#pragma once

#include <optional>

#include "sim/contacts/topology/edge_list.h"
#include "sim/contacts/topology/graph_rows.h"

namespace starling {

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
