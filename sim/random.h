#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace starling {

/// Names one random stream. Equal keys give equal streams on every platform.
using RandomKey = std::uint64_t;

/// The stream for one purpose. Nothing drawn from another stream can change it.
RandomKey random_key(std::uint64_t seed, std::string_view purpose, std::int64_t device = 0,
                     std::int64_t counter = 0);
/// The `index`th child of a stream.
RandomKey subkey(RandomKey key, std::int64_t index);

/// SplitMix64 (Steele, Lea and Flood, 2014), with distributions written out because the standard
/// library's differ between platforms.
class Random {
 public:
  explicit Random(RandomKey key) : state_(key) {}

  std::uint64_t bits();
  /// In [0, 1).
  double uniform();
  double uniform(double low, double high) { return low + ((high - low) * uniform()); }
  /// In [0, bound), without bias.
  std::int64_t below(std::int64_t bound);
  double normal();
  /// The logarithm of a gamma draw, which for a tiny `shape` would itself underflow.
  double log_gamma(double shape);
  /// Density proportional to x^-(1 + exponent) on [low, high].
  double power_law(double exponent, double low, double high);
  /// `count` distinct numbers of [0, population), in random order, in O(count) time.
  std::vector<int> sample(int population, int count);

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[below(static_cast<std::int64_t>(left))]);
    }
  }

 private:
  std::uint64_t state_;
};

}  // namespace starling
