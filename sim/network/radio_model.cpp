#include "sim/network/radio_model.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "sim/io/strings.h"

namespace starling {
namespace {

/// A rate on the air, and the weakest signal at which it still works.
struct PhysicalMode {
  double bits_a_second = 0;
  double sensitivity_dbm = 0;
};

struct RadioPreset {
  std::vector<PhysicalMode> modes;
  const char* frequency_ghz;
  const char* power_dbm;
  const char* efficiency;
  const char* discovery;
  const char* connection;
};

constexpr Range kDecibels{.min = -200, .max = 100};

std::vector<PhysicalMode> read_modes(const Settings& settings) {
  const Node& given = settings.node("modes");
  const auto is_pair = [](const Node& mode) { return mode.is_list() && mode.items.size() == 2; };
  if (!given.is_list() || given.items.empty() || !std::ranges::all_of(given.items, is_pair)) {
    settings.fail("modes",
                  "must list rates, each with its sensitivity in dBm, such as [[2Mbps, -70], "
                  "[500kbps, -75]]");
  }
  std::vector<PhysicalMode> modes;
  for (const Node& mode : given.items) {
    const std::string path = settings.path(text("modes.{}", modes.size()));
    modes.push_back(
        {read_number({.type = Type::kRate, .range = kPositive}, mode.items[0], path + ".0"),
         read_number({.type = Type::kNumber, .range = kDecibels}, mode.items[1], path + ".1")});
  }
  return modes;
}

/// The loss in dB at d metres is 20 log10(4 π f / c) + 10 n log10(d), as in Rappaport, Wireless
/// Communications, section 4.9.1, with free space up to the first metre.
RadioModel log_distance_radio(const Settings& settings, const std::vector<PhysicalMode>& modes) {
  constexpr double kSpeedOfLight = 299'792'458;
  const double loss_at_a_metre =
      20 *
      std::log10(4 * std::numbers::pi * settings.number("frequency_ghz") * 1e9 / kSpeedOfLight);
  RadioModel radio{.discovery = settings.time("discovery"),
                   .connection = settings.time("connection"),
                   .adapts_every = settings.time("adapts_every")};
  if (settings.has("distance")) radio.distance = settings.number("distance");
  for (const PhysicalMode& mode : modes) {
    const double spare = settings.number("power_dbm") - loss_at_a_metre - mode.sensitivity_dbm;
    radio.modes.push_back({mode.bits_a_second * settings.number("efficiency"),
                           std::pow(10, spare / (10 * settings.number("exponent")))});
  }
  return radio;
}

void add_preset(RadioRegistry& registry, Description description, const RadioPreset& preset) {
  using enum Type;
  description.parameters = {
      {"power_dbm", kNumber, preset.power_dbm, "What it radiates, with its antenna's gain.",
       kDecibels},
      {"frequency_ghz", kNumber, preset.frequency_ghz, "The carrier.", {.min = 0.01, .max = 1000}},
      {"exponent", kNumber, "2.7", "Of the path loss: 2 in free space, and higher among buildings.",
       from_to(1, 10)},
      {"efficiency", kNumber, preset.efficiency,
       "The share of the rate on the air that is left after headers and gaps.", from_to(0.001, 1)},
      {"modes", kStructure, kUnset,
       "Replaces its rates and their sensitivities in dBm, as in [[2Mbps, -70], [500kbps, -75]]."},
      {"discovery", kTime, preset.discovery, "From coming in range to noticing the peer."},
      {"connection", kTime, preset.connection, "From both being free to the greetings."},
      {"adapts_every",
       kTime,
       "100ms",
       "How often a transfer's rate is set from the distance.",
       {.min = kMillisecond}},
      {"distance", kDistance, kUnset,
       "For contacts whose devices have no places: how far apart they are taken to be."}};
  registry.add(std::move(description), [modes = preset.modes](const Settings& settings) {
    return log_distance_radio(settings, settings.has("modes") ? read_modes(settings) : modes);
  });
}

}  // namespace

double RadioModel::rate_at(double metres) const {
  double fastest = 0;
  for (const Mode& mode : modes) {
    if (metres <= mode.reach) fastest = std::max(fastest, mode.rate);
  }
  return fastest;
}

double RadioModel::reach() const { return std::ranges::max(modes, {}, &Mode::reach).reach; }

RadioRegistry builtin_radios() {
  RadioRegistry registry("radio");
  add_preset(registry,
             {"bluetooth-le", "Bluetooth Low Energy, with its 2M and its two coded modes.",
              "Bluetooth Core Specification 5, volume 6, part A, section 4.1"},
             {{{2e6, -70}, {500e3, -75}, {125e3, -82}}, "2.44", "4", "0.7", "1s", "100ms"});
  const std::vector<PhysicalMode> at_20_mhz{{54e6, -65}, {48e6, -66}, {36e6, -70}, {24e6, -74},
                                            {18e6, -77}, {12e6, -79}, {9e6, -81},  {6e6, -82}};
  add_preset(registry,
             {"wifi-direct", "Wi-Fi Direct, with the eight OFDM rates of a 20 MHz channel.",
              "IEEE 802.11-2016, section 17.3.10.2"},
             {at_20_mhz, "2.44", "15", "0.5", "3s", "2s"});
  // Half the channel has half the rates, and half the noise.
  std::vector<PhysicalMode> at_10_mhz;
  for (const auto& [rate, sensitivity] : at_20_mhz)
    at_10_mhz.push_back({rate / 2, sensitivity - 3});
  add_preset(registry,
             {"802.11p", "Wi-Fi between vehicles, with the eight OFDM rates of a 10 MHz channel.",
              "IEEE 802.11-2016, section 17.3.10.2"},
             {at_10_mhz, "5.9", "33", "0.5", "100ms", "0"});
  return registry;
}

}  // namespace starling
