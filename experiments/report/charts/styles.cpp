#include "experiments/report/charts/styles.h"

#include <algorithm>
#include <array>
#include <boost/crc.hpp>
#include <cmath>
#include "experiments/report/charts/svg.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

enum Hue : std::uint8_t {
  kBlue,
  kVermilion,
  kGreen,
  kPink,
  kOrange,
  kSky,
  kBlack,
  kGrey,
  kIndigo,
  kWine,
  kOlive,
  kBrown
};

using Rgb = std::array<int, 3>;

constexpr std::array<Rgb, kColourCount> kPalette{{{0, 114, 178},
                                                  {213, 94, 0},
                                                  {0, 158, 115},
                                                  {204, 121, 167},
                                                  {230, 159, 0},
                                                  {86, 180, 233},
                                                  {0, 0, 0},
                                                  {140, 140, 140},
                                                  {51, 34, 136},
                                                  {136, 34, 85},
                                                  {153, 153, 51},
                                                  {120, 72, 16}}};

/// Names that often share a figure ask for different colours. Of two that ask for the same, the
/// earlier gets it.
constexpr auto kUsualHues =
    std::to_array<std::pair<std::string_view, Hue>>({// Strategies.
                                                     {"local", kGrey},
                                                     {"central", kBlack},
                                                     {"fedavg", kBlue},
                                                     {"gossip", kGreen},
                                                     {"DROppCL", kVermilion},
                                                     {"baseline", kSky},
                                                     {"opportunistic", kPink},
                                                     {"greedy", kOrange},
                                                     {"d-psgd", kIndigo},
                                                     {"dropout", kWine},
                                                     {"quantize", kOlive},
                                                     {"gossip-learning", kBrown},
                                                     {"fedprox", kOrange},
                                                     {"scaffold", kVermilion},
                                                     {"fednova", kPink},
                                                     {"fedadam", kSky},
                                                     {"fedavgm", kOlive},
                                                     {"fedyogi", kIndigo},
                                                     {"fedasync", kWine},
                                                     {"fedbuff", kBrown},
                                                     {"hierarchical", kGreen},
                                                     {"ditto", kGreen},
                                                     {"pfedme", kPink},
                                                     {"per-fedavg", kSky},
                                                     {"fedper", kIndigo},
                                                     {"fedrep", kWine},
                                                     {"fedbn", kOlive},
                                                     {"heterofl", kGreen},
                                                     {"fedrolex", kPink},
                                                     {"federated-dropout", kSky},
                                                     {"ad-psgd", kSky},
                                                     {"push-sum", kPink},
                                                     {"epidemic", kOrange},
                                                     {"choco-sgd", kWine},
                                                     {"b-gossip", kIndigo},
                                                     // What became of contacts.
                                                     {"used", kGreen},
                                                     {"served", kSky},
                                                     {"cut", kVermilion},
                                                     {"lost", kWine},
                                                     {"declined: time", kOrange},
                                                     {"declined: busy", kGrey},
                                                     {"declined: offline", kBlack},
                                                     {"declined: power", kPink},
                                                     {"declined: size", kIndigo},
                                                     {"declined: dissimilar", kOlive},
                                                     {"declined: no_greeting", kBrown},
                                                     // Where bytes, time and energy went.
                                                     {"delivered parameters", kBlue},
                                                     {"headers, greetings and data", kSky},
                                                     {"lost or cut", kVermilion},
                                                     {"to and from devices", kBlue},
                                                     {"between servers", kOrange},
                                                     {"computing", kBlue},
                                                     {"sending", kOrange},
                                                     {"radio", kOrange},
                                                     {"offline", kGrey}});

std::string blend(const Rgb& from, const Rgb& to, double share) {
  std::string colour = "#";
  for (std::size_t i = 0; i < 3; ++i)
    colour += text("{:02X}", std::lround(std::lerp(from.at(i), to.at(i), share)));
  return colour;
}

std::string paled(std::size_t slot, double share) {
  return blend(kPalette.at(slot % kColourCount), {255, 255, 255}, share);
}

}  // namespace

std::string colour_at(std::size_t slot) { return paled(slot, 0); }

std::map<std::string, std::size_t> slots_by_name(const std::set<std::string>& names) {
  std::vector<std::pair<std::string, std::size_t>> wishes;
  for (const auto& [name, hue] : kUsualHues) {
    if (names.contains(std::string(name))) wishes.emplace_back(name, hue);
  }
  for (const std::string& name : names) {
    if (std::ranges::any_of(kUsualHues, [&](const auto& usual) { return usual.first == name; }))
      continue;
    boost::crc_32_type hash;
    hash.process_bytes(name.data(), name.size());
    wishes.emplace_back(name, hash.checksum() % kColourCount);
  }
  std::map<std::string, std::size_t> slots;
  std::set<std::size_t> taken;
  // Every wish that can be met is met first, so that a displaced name displaces no other.
  for (const auto& [name, wish] : wishes) {
    if (taken.insert(wish).second) slots[name] = wish;
  }
  for (auto [name, wish] : wishes) {
    if (slots.contains(name)) continue;
    const std::size_t first = taken.size() / kColourCount * kColourCount;
    while (!taken.insert(first + wish).second) wish = (wish + 1) % kColourCount;
    slots[name] = first + wish;
  }
  return slots;
}

std::map<std::string, std::string> colours_by_name(const std::set<std::string>& names) {
  std::map<std::string, std::string> colours;
  for (const auto& [name, slot] : slots_by_name(names)) {
    const std::size_t repeats = slot / kColourCount;
    colours[name] = paled(slot, 1 - std::pow(0.5, repeats));
  }
  return colours;
}

std::string shade_at(double share) {
  constexpr Rgb kPale{232, 243, 190};
  constexpr Rgb kMiddle{60, 170, 190};
  constexpr Rgb kDark{12, 30, 95};
  return share < 0.5 ? blend(kPale, kMiddle, 2 * share) : blend(kMiddle, kDark, (2 * share) - 1);
}

const char* dashes_of(const Style& style) {
  constexpr std::array kDashes{"none", "6 3", "1.5 2.5", "7 2 1.5 2", "3 3"};
  return kDashes.at(style.dash % kDashes.size());
}

std::string marker_at(double x, double y, const Style& style, std::string_view hint) {
  constexpr std::array kShapes{"m-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0",
                               "m-3-3h6v6h-6z",
                               "m0-4 3.8 6.6h-7.6z",
                               "m0-4 4 4-4 4-4-4z",
                               "m0 4 3.8-6.6h-7.6z",
                               "m4 0-6.6 3.8v-7.6z",
                               "m-4 0 6.6 3.8v-7.6z"};
  const bool is_hollow = (style.marker / kShapes.size()) % 2 == 1;
  return text(R"(<path d="M{:.1f} {:.1f}{}" fill="{}" stroke="{}"{})", x, y,
              kShapes.at(style.marker % kShapes.size()), is_hollow ? "#fff" : style.colour,
              style.colour, closed_with_hint("path", hint));
}

std::string line_sample(double x, double y, const Style& style) {
  return text(
             R"(<path d="M{:.1f} {:.1f}h30" stroke="{}" stroke-width="1.8" stroke-dasharray="{}"/>)",
             x, y, style.colour, dashes_of(style)) +
         marker_at(x + 15, y, style);
}

}  // namespace starling::reporting
