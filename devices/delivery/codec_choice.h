#pragma once

#include <optional>

#include "devices/api/strategy.h"
#include "models/compression.h"

namespace starling {

/// What a strategy's `uplink` and `downlink` come to.
struct Codecs {
  std::optional<Compression> uplink;
  std::optional<Compression> downlink;
};

/// Reads both, with the defaults that suit what the strategy sends, and resolves them in its
/// settings. It refuses a codec that has no meaning there. `also_sends_the_model` says that its
/// server sends the model to clients that are not in the round.
Codecs read_codecs(Chosen<Strategy>& strategy, const CodecRegistry& codecs,
                   bool also_sends_the_model);

bool plays_synchronous_rounds(const Chosen<Strategy>& strategy);

}  // namespace starling
