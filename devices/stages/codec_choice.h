#pragma once

#include "devices/api/device_setup.h"

namespace starling {

/// Reads `uplink` and `downlink`, with the defaults that suit what the strategy sends, and resolves
/// them in its settings. It refuses a codec that has no meaning there. `choices` must have its
/// selection.
void read_codecs(Chosen<Strategy>& strategy, const CodecRegistry& codecs, SharedChoices& choices);

}  // namespace starling
