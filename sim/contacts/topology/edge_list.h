#pragma once

#include <cstdint>
#include <string_view>
#include "sim/contacts/contacts.h"
#include "sim/contacts/device_names.h"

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

}  // namespace starling
