#include "sim/base/random.h"

#include <cmath>
#include <numbers>
#include <stdexcept>

namespace starling {
using detail::kGoldenGamma;
using detail::scramble;

RandomKey random_key(std::uint64_t seed, std::string_view purpose, std::int64_t device,
                     std::int64_t counter) {
  RandomKey key = seed;
  for (const char letter : purpose) key = subkey(key, static_cast<unsigned char>(letter));
  return subkey(subkey(key, device), counter);
}

std::uint64_t Random::bits() {
  state_ += kGoldenGamma;
  return scramble(state_);
}

double Random::uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }

std::int64_t Random::below(std::int64_t bound) {
  if (bound <= 0) throw std::invalid_argument("cannot draw from an empty range");
  const auto range = static_cast<std::uint64_t>(bound);
  std::uint64_t drawn = bits();
  // The first test nearly always fails, and so spares a division.
  while (drawn < range && drawn < -range % range) drawn = bits();
  return static_cast<std::int64_t>(drawn % range);
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

/// Marsaglia and Tsang (2000), at shape + 1, brought down by a power of a uniform draw.
double Random::log_gamma(double shape) {
  const double d = shape + (2.0 / 3);
  while (true) {
    const double x = normal();
    const double root = 1 + (x / std::sqrt(9 * d));
    const double v = root * root * root;
    if (v <= 0 || std::log1p(-uniform()) >= (x * x / 2) + d - (d * v) + (d * std::log(v))) continue;
    return std::log(d * v) + (std::log1p(-uniform()) / shape);
  }
}

double Random::power_law(double exponent, double low, double high) {
  const double tail_cut = std::pow(low / high, exponent);
  return low * std::pow(1 - (uniform() * (1 - tail_cut)), -1 / exponent);
}

std::vector<int> Random::sample(int population, int count) {
  LazyShuffle shuffle(population);
  std::vector<int> drawn(count);
  for (int& number : drawn) number = shuffle.next(*this);
  return drawn;
}

int LazyShuffle::next(Random& random) {
  const auto at = [this](int place) {
    const auto found = moved_.find(place);
    return found == moved_.end() ? place : found->second;
  };
  const int place = taken_ + static_cast<int>(random.below(population_ - taken_));
  const int drawn = at(place);
  const int displaced = at(taken_++);
  moved_[place] = displaced;
  return drawn;
}

}  // namespace starling
