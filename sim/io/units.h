#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace starling {

/// What a quantity measures. The comments give the unit that it is converted to.
enum class Dimension : std::uint8_t {
  kTime,      ///< Nanoseconds.
  kRate,      ///< Bits a second.
  kBytes,     ///< Bytes.
  kDistance,  ///< Metres.
  kSpeed,     ///< Metres a second.
  kEnergy,    ///< Joules.
  kPower,     ///< Watts.
  kCompute,   ///< Floating-point operations a second.
};

/// Reads "0.24s" or "2 Mbps". Only zero may go without a unit.
std::optional<long double> parse_quantity(std::string_view string, Dimension dimension);

/// For errors, such as "a time with its unit, such as 10min (ns, us, ...)".
std::string describe(Dimension dimension);

}  // namespace starling
