// Public API.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace starling {

/// Names one random stream. Equal keys give equal streams on every platform.
using RandomKey = std::uint64_t;

namespace detail {

inline constexpr std::uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;
inline constexpr std::uint64_t kFirstMixer = 0xbf58476d1ce4e5b9;
inline constexpr std::uint64_t kSecondMixer = 0x94d049bb133111eb;

constexpr std::uint64_t scramble(std::uint64_t word) {
  word = (word ^ (word >> 30U)) * kFirstMixer;
  word = (word ^ (word >> 27U)) * kSecondMixer;
  return word ^ (word >> 31U);
}

}  // namespace detail

/// The stream for one purpose. Nothing drawn from another stream can change it.
RandomKey random_key(std::uint64_t seed, std::string_view purpose, std::int64_t device = 0,
                     std::int64_t counter = 0);
/// The `index`th child of a stream.
constexpr RandomKey subkey(RandomKey key, std::int64_t index) {
  return detail::scramble(detail::scramble(key + detail::kGoldenGamma) +
                          static_cast<std::uint64_t>(index));
}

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

/// Gives the numbers of [0, population) in random order, one at a time. It is a Fisher-Yates
/// shuffle that stores only the places which have moved.
class LazyShuffle {
 public:
  explicit LazyShuffle(int population) : population_(population) {}

  int next(Random& random);

 private:
  int population_;
  int taken_ = 0;
  std::unordered_map<int, int> moved_;
};

}  // namespace starling
