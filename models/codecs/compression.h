// Public API.
#pragma once

#include <functional>
#include "models/codecs/codec.h"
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
  bool needs_changes() const { return base.is_sparse() || base.descriptor().takes_only_changes; }
  /// Whether its errors add up over messages, unless they are fed back.
  bool is_biased() const { return needs_changes() && !base.is_rescaled; }
  /// For `count` numbers, on a network whose unquantized ones have `full_bits`.
  Encoding encoding(std::int64_t count, int full_bits) const;
};

using CodecRegistry = Registry<std::function<Compression(const Settings&)>>;

CodecRegistry builtin_codecs();

/// Adds a codec of your own, whose code and name follow from the description. `choose` gives its
/// bits, detail and share from its parameters. Without it, the bits are the descriptor's least.
void add_codec(CodecRegistry& registry, Description description, CodecDescriptor descriptor,
               const std::function<Compression(const Settings&)>& choose = {});

/// What a config's choice comes to, with the keys that all codecs share.
Compression compression_of(const Chosen<std::function<Compression(const Settings&)>>& chosen);

}  // namespace starling
