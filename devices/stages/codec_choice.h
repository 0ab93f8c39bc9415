#pragma once

#include "devices/api/device_setup.h"

namespace starling {

/// Reads `uplink` and `downlink`, with the defaults that suit what the strategy sends, and resolves
/// them in its settings. It refuses a codec that has no meaning there. `choices` must have its
/// selection.
void read_codecs(Chosen<Strategy>& strategy, const CodecRegistry& codecs, SharedChoices& choices);

/// For a downlink codec `of: changes`. The server and its clients keep a copy of the model, and in
/// each round the copy gains a compressed step towards the server's (Gruntkowska, Tyurin and
/// Richtarik, EF21-P, ICML 2023). A client gets the steps that it has missed, or the whole copy if
/// that is shorter or the server cannot be sure what the client has.
void use_shared_copy(SharedChoices& choices, bool has_server_momentum);

}  // namespace starling
