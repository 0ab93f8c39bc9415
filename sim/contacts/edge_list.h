#pragma once

#include <string_view>
#include "sim/contacts/contacts.h"
#include "sim/contacts/device_names.h"

namespace starling {

struct EdgeList {
  DeviceNames names;
  std::vector<Edge> edges;  ///< Of indices into `names`, each once.
  int devices = 0;          ///< Those named, or more if the first line gives a count.
};

/// Two devices a row; further cells, such as weights, are ignored.
EdgeList read_edge_list(std::string_view content, const std::string& source);

}  // namespace starling
