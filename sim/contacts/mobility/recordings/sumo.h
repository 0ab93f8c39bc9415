#pragma once

#include <functional>
#include <string>

#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/io/byte_stream.h"

namespace starling {

inline constexpr std::size_t kMostSumoBytes = std::size_t{64} << 30U;

/// Hands each piece of a file, in order, to its argument.
using PieceSource = std::function<void(const TakePiece&)>;

/// Reads the vehicles and persons of SUMO's floating-car XML. It holds one piece at a time.
RawFixes read_sumo(const std::string& source, const PieceSource& pieces);

}  // namespace starling
