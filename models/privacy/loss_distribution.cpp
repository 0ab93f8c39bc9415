#include "models/privacy/loss_distribution.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/FFT>

namespace starling {
namespace {

/// In deviations. Beyond this, a Gaussian has a mass of under 1e-23.
constexpr double kReach = 10;
/// A tail of a convolution that is left out has a mass of exp(-this), at most.
constexpr double kTail = 36;
constexpr int kSlopes = 24;

/// The outputs without a unit, N(0, σ²), and with it, (1 - q) N(0, σ²) + q N(1, σ²).
struct OutputPair {
  long double share, noise;

  /// The logarithm of the second's density over the first's.
  double loss_at(long double output) const {
    const long double kept = std::log1p(-share);
    const long double taken = std::log(share) + (((2 * output) - 1) / (2 * noise * noise));
    return static_cast<double>(std::max(kept, taken) +
                               std::log1p(std::exp(-std::abs(kept - taken))));
  }

  long double output_at(long double loss) const {
    const long double taken = -std::expm1(std::log1p(-share) - loss);
    if (taken <= 0) return -std::numeric_limits<long double>::infinity();
    return (noise * noise * (loss + std::log(taken / share))) + 0.5L;
  }

  /// Of N(mean, σ²). Each side of the mean is measured from its own tail, to keep the precision.
  long double mass_between(long double low, long double high, long double mean) const {
    const long double scale = noise * std::numbers::sqrt2_v<long double>;
    if (low > mean) return (std::erfc((low - mean) / scale) - std::erfc((high - mean) / scale)) / 2;
    return (std::erfc((mean - high) / scale) - std::erfc((mean - low) / scale)) / 2;
  }

  double deviation_of_loss() const {
    constexpr int kPointsInADeviation = 8;
    constexpr int kPoints = static_cast<int>(kReach) * kPointsInADeviation;
    long double mean = 0;
    long double square = 0;
    for (int point = -kPoints; point <= kPoints; ++point) {
      const double z = 1.0 * point / kPointsInADeviation;
      const double mass =
          std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi) / kPointsInADeviation;
      for (const int centre : {0, 1}) {
        const long double weight = mass * (centre == 1 ? share : 1 - share);
        const double loss = loss_at(centre + (noise * z));
        mean += weight * loss;
        square += weight * loss * loss;
      }
    }
    return static_cast<double>(std::sqrt(std::max(square - (mean * mean), 0.0L)));
  }
};

/// Per step of the grid.
double slope_at(int place) { return std::ldexp(2.0, -place); }

/// log Σ mass exp(slope × place).
double log_moment(const std::vector<double>& masses, double slope) {
  double largest = -std::numeric_limits<double>::infinity();
  std::vector<double> logs;
  for (std::size_t place = 0; place < masses.size(); ++place) {
    if (masses[place] == 0) continue;
    largest = std::max(
        largest, logs.emplace_back(std::log(masses[place]) + (slope * static_cast<double>(place))));
  }
  double sum = 0;
  for (const double each : logs) sum += std::exp(each - largest);
  return largest + std::log(sum);
}

/// Of a mass between two losses a step apart, the part that goes to the higher. That keeps both the
/// mass and that of the other distribution, which is exp(-loss) times as much.
long double higher_part(long double mass, long double other_mass, long double lower_loss,
                        double step) {
  const long double excess = mass - std::exp(std::log(other_mass) + lower_loss);
  return std::clamp(excess / -std::expm1(-step), 0.0L, mass);
}

}  // namespace

LossDistribution::LossDistribution(double share, double noise) {
  constexpr double kFewestPoints = 512;
  constexpr double kMostPoints = 1 << 17;
  const OutputPair pair{share, noise};
  const double lowest = pair.loss_at(-kReach * noise);
  const double highest = pair.loss_at(1 + (kReach * noise));
  const double range = highest - lowest;
  // The grid adds at most a quarter of its step squared to the variance, here a thousandth of it.
  step_ =
      std::max(std::min(pair.deviation_of_loss() / 16, range / kFewestPoints), range / kMostPoints);
  const auto first = static_cast<std::int64_t>(std::floor(lowest / step_));
  const auto last = static_cast<std::int64_t>(std::ceil(highest / step_));
  auto& [removing, adding] = directions_;
  removing = {first, std::vector<double>(last - first + 1)};
  adding = {-last, removing.masses};
  for (std::int64_t point = first; point < last; ++point) {
    const long double lower = 1.0L * point * step_;
    const long double low = pair.output_at(lower);
    const long double high = pair.output_at(lower + step_);
    const long double without = pair.mass_between(low, high, 0);
    const long double with =
        ((1 - pair.share) * without) + (share * pair.mass_between(low, high, 1));
    const long double up = higher_part(with, without, lower, step_);
    removing.masses[point - first] += static_cast<double>(with - up);
    removing.masses[point - first + 1] += static_cast<double>(up);
    const long double mirrored_up = higher_part(without, with, -lower - step_, step_);
    adding.masses[last - point - 1] += static_cast<double>(without - mirrored_up);
    adding.masses[last - point] += static_cast<double>(mirrored_up);
  }
  for (Direction& direction : directions_) {
    for (int place = 0; place < kSlopes; ++place) {
      direction.upper_moments.push_back(log_moment(direction.masses, slope_at(place)));
      direction.lower_moments.push_back(log_moment(direction.masses, -slope_at(place)));
    }
  }
}

double LossDistribution::epsilon(std::int64_t sums, double delta) {
  return std::max(epsilon_of(directions_[0], sums, delta), epsilon_of(directions_[1], sums, delta));
}

double LossDistribution::epsilon_of(Direction& direction, std::int64_t sums, double delta) const {
  // Chernoff's bound gives the places between which nearly all of the convolution lies.
  const auto count = static_cast<double>(sums);
  double low = 0;
  double high = count * static_cast<double>(direction.masses.size() - 1);
  for (int place = 0; place < kSlopes; ++place) {
    high = std::min(high, ((count * direction.upper_moments[place]) + kTail) / slope_at(place));
    low = std::max(low, -((count * direction.lower_moments[place]) + kTail) / slope_at(place));
  }
  const auto bottom = static_cast<std::int64_t>(std::floor(low));
  const auto top = static_cast<std::int64_t>(std::ceil(high));
  const std::size_t size = std::bit_ceil(static_cast<std::size_t>(top - bottom) + 4);

  static thread_local Eigen::FFT<double> fourier;
  std::vector<double> masses(size);
  if (direction.spectrum.size() != size) {
    for (std::size_t place = 0; place < direction.masses.size(); ++place)
      masses[place % size] += direction.masses[place];
    fourier.fwd(direction.spectrum, masses);
  }
  std::vector<std::complex<double>> spectrum = direction.spectrum;
  const double negligible = std::exp(-4 * kTail / count);
  for (std::complex<double>& term : spectrum)
    term = std::norm(term) < negligible ? 0 : std::pow(term, count);
  fourier.inv(masses, spectrum);

  // δ(ε) = Σ mass (1 - exp(ε - loss)) over the losses above ε, which is `above - discounted`.
  double above = 0;
  double discounted = 0;
  const double discount = std::exp(-step_);
  for (std::int64_t place = top;; --place) {
    const double loss = static_cast<double>(place + (sums * direction.first)) * step_;
    if (above - discounted > delta)
      return std::max(0.0, loss + std::min(step_, std::log((above - delta) / discounted)));
    if (loss <= 0) return 0;
    // Below the convolution nothing more is added, so the equation can be solved at once.
    if (place < bottom) return std::max(0.0, loss + std::log((above - delta) / discounted));
    const double mass = masses[place % size];
    above += mass;
    discounted = (discounted + mass) * discount;
  }
}

}  // namespace starling
