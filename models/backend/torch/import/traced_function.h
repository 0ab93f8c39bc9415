#pragma once

#include <memory>
#include "models/program/export_archive.h"

namespace starling {

/// A function of tensors that torch.export has turned into a graph. While it lives, a TracedOp may
/// name it by its id.
struct TracedFunction {
  /// Each input has one axis. An output is as long as the weights, or else a single number.
  /// A graph that cannot run is a std::invalid_argument.
  static std::shared_ptr<const TracedFunction> load(const ArchiveFiles& files, std::uint64_t id,
                                                    const std::string& name,
                                                    std::vector<bool> gives_number);

  /// Each living function that is not among the `known`, as bytes for another process. They are
  /// then added to those.
  static std::vector<std::string> pack_all_but(std::set<std::uint64_t>& known);
  static std::shared_ptr<const TracedFunction> unpack(std::string_view bytes);

  std::uint64_t id = 0;
  std::vector<bool> gives_number;  ///< For each output.
  bool draws = false;              ///< It needs a key.
};

}  // namespace starling
