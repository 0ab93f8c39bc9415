// Public API.
#pragma once

#include <functional>
#include "sim/network/wire.h"
#include "sim/settings/registry.h"

namespace starling {

/// A codec as a config chose it for one direction.
struct Compression {
  Encoding base;
  double share = 0;  ///< Of the numbers, for a sparse codec to keep.
  bool error_feedback = false;
  /// It compresses only changes, and any model travels whole. A server then sends how its model has
  /// moved.
  bool sends_changes = false;

  /// Whether it makes sense only of a change: of weights it leaves no model.
  bool needs_changes() const { return base.is_sparse() || base.codec == Codec::kSign; }
  /// Whether its errors add up over messages, unless they are fed back.
  bool is_biased() const { return needs_changes() && !base.is_rescaled; }
  /// For `count` numbers, on a network whose unquantized ones have `full_bits`.
  Encoding encoding(std::int64_t count, int full_bits) const;
};

/// Feeding errors back is stable only if a message loses less than it holds. This is the factor,
/// at most 1, by which `count` numbers must be multiplied before they are encoded for that to hold.
double contraction_factor(const Encoding& encoding, std::int64_t count);

using CodecRegistry = Registry<std::function<Compression(const Settings&)>>;

CodecRegistry builtin_codecs();

}  // namespace starling
