#include "sim/io/units.h"

#include <array>
#include <vector>

#include "sim/io/strings.h"

namespace starling {
namespace {

struct Unit {
  Dimension dimension;
  std::string_view symbol;
  long double factor;
};

using enum Dimension;

// Letter case matters: "MBps" or "mbps" would be a guess between bits and bytes.
constexpr auto kUnits = std::to_array<Unit>({
    {kTime, "ns", 1},
    {kTime, "us", 1e3L},
    {kTime, "ms", 1e6L},
    {kTime, "s", 1e9L},
    {kTime, "min", 60e9L},
    {kTime, "h", 3600e9L},
    {kTime, "d", 86400e9L},
    {kRate, "bps", 1},
    {kRate, "kbps", 1e3L},
    {kRate, "Kbps", 1e3L},
    {kRate, "Mbps", 1e6L},
    {kRate, "Gbps", 1e9L},
    {kRate, "bit/s", 1},
    {kRate, "kbit/s", 1e3L},
    {kRate, "Mbit/s", 1e6L},
    {kRate, "Gbit/s", 1e9L},
    {kRate, "B/s", 8},
    {kRate, "kB/s", 8e3L},
    {kRate, "MB/s", 8e6L},
    {kRate, "GB/s", 8e9L},
    {kBytes, "B", 1},
    {kBytes, "kB", 1e3L},
    {kBytes, "MB", 1e6L},
    {kBytes, "GB", 1e9L},
    {kBytes, "TB", 1e12L},
    {kBytes, "KiB", 0x1p10L},
    {kBytes, "MiB", 0x1p20L},
    {kBytes, "GiB", 0x1p30L},
    {kBytes, "TiB", 0x1p40L},
    {kDistance, "cm", 0.01L},
    {kDistance, "m", 1},
    {kDistance, "km", 1e3L},
    {kDistance, "ft", 0.3048L},
    {kSpeed, "m/s", 1},
    {kSpeed, "km/h", 1 / 3.6L},
    {kEnergy, "nJ", 1e-9L},
    {kEnergy, "uJ", 1e-6L},
    {kEnergy, "mJ", 1e-3L},
    {kEnergy, "J", 1},
    {kEnergy, "kJ", 1e3L},
    {kEnergy, "mWh", 3.6L},
    {kEnergy, "Wh", 3600},
    {kPower, "mW", 1e-3L},
    {kPower, "W", 1},
    {kCompute, "FLOP/s", 1},
    {kCompute, "MFLOP/s", 1e6L},
    {kCompute, "GFLOP/s", 1e9L},
    {kCompute, "TFLOP/s", 1e12L},
});

}  // namespace

std::optional<long double> parse_quantity(std::string_view string, Dimension dimension) {
  if (parse_number(string) == 0) return 0;
  for (const Unit& unit : kUnits) {
    if (unit.dimension != dimension || !string.ends_with(unit.symbol)) continue;
    const auto amount = parse_number(trimmed(string.substr(0, string.size() - unit.symbol.size())));
    if (amount) return *amount * unit.factor;
  }
  return std::nullopt;
}

std::string describe(Dimension dimension) {
  constexpr std::array kExamples{"a time with its unit, such as 10min",
                                 "a data rate with its unit, such as 2Mbps",
                                 "an amount of memory with its unit, such as 4GiB",
                                 "a distance with its unit, such as 50m",
                                 "a speed with its unit, such as 1.4m/s",
                                 "an energy with its unit, such as 15Wh",
                                 "a power with its unit, such as 2W",
                                 "a rate of arithmetic with its unit, such as 5GFLOP/s"};
  std::vector<std::string> symbols;
  for (const Unit& unit : kUnits) {
    if (unit.dimension == dimension) symbols.emplace_back(unit.symbol);
  }
  return text("{} ({})", kExamples.at(static_cast<std::size_t>(dimension)), joined(symbols));
}

}  // namespace starling
