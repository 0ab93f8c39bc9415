#include "models/privacy/accountant.h"

#include <algorithm>
#include <boost/math/tools/roots.hpp>
#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>

#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr double kMostNoise = 1e6;
constexpr double kNoPrivacy = std::numeric_limits<double>::infinity();

/// The orders of Rényi divergence that are tried: those of Google's dp-accounting.
const std::vector<double>& renyi_orders() {
  static const std::vector<double> orders = [] {
    std::vector<double> all;
    for (int tenths = 11; tenths < 110; ++tenths) all.push_back(tenths / 10.0);
    for (int order = 11; order < 64; ++order) all.push_back(order);
    all.insert(all.end(), {128, 256, 512, 1024});
    return all;
  }();
  return orders;
}

long double log_sum(long double a, long double b) {
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// log E (1 - q + q exp((2x - 1) / 2σ²))^order for x ~ N(0, σ²), by the binomial theorem.
long double log_moment_of_whole(int order, long double share, long double noise) {
  long double log_weight = order * std::log1p(-share);
  long double sum = log_weight;
  for (int taken = 1; taken <= order; ++taken) {
    log_weight += std::log((order - taken + 1) * share / (taken * (1 - share)));
    sum = log_sum(sum, log_weight + (taken * (taken - 1.0L) / (2 * noise * noise)));
  }
  return sum;
}

/// The same for any order, by the trapezoid rule, which is exact to rounding for so smooth a curve.
long double log_moment_of_fraction(double order, long double share, long double noise) {
  constexpr long double kReach = 10;
  const long double step = noise * std::clamp(noise, 0.1L, 1.0L) / 2;
  const std::int64_t points = std::llround((order + (2 * kReach * noise)) / step);
  const long double kept = std::log1p(-share);
  const long double taken = std::log(share);
  long double sum = -std::numeric_limits<long double>::infinity();
  for (std::int64_t point = 0; point <= points; ++point) {
    const long double x = (point * step) - (kReach * noise);
    const long double ratio = log_sum(kept, taken + (((2 * x) - 1) / (2 * noise * noise)));
    sum = log_sum(sum, (order * ratio) - (x * x / (2 * noise * noise)));
  }
  return sum + std::log(step / (noise * std::sqrt(2 * std::numbers::pi_v<long double>)));
}

double renyi_divergence(double order, double share, double noise) {
  if (share == 1) return order / (2 * noise * noise);
  const long double log_moment = order == std::floor(order)
                                     ? log_moment_of_whole(static_cast<int>(order), share, noise)
                                     : log_moment_of_fraction(order, share, noise);
  return std::max(0.0, static_cast<double>(log_moment / (order - 1)));
}

/// The least x, to within `precision` of it, at which a rising function of x > 0 is above zero.
template <class Function>
double least_above_zero(const Function& function, double low, double high, double precision) {
  const auto is_narrow = [=](double a, double b) { return b - a <= precision * b; };
  return boost::math::tools::bisect(function, low, high, is_narrow).second;
}

/// Without sampling, many sums are one with less noise, and δ(ε) is known (Balle and Wang, 2018).
double gaussian_epsilon(long double noise, double delta) {
  const auto tail = [](long double z) {
    return std::erfc(z / std::numbers::sqrt2_v<long double>) / 2;
  };
  const auto slack = [&](double epsilon) {
    const long double centre = epsilon * noise;
    const long double half = 1 / (2 * noise);
    return static_cast<double>(delta - tail(centre - half) +
                               std::exp(epsilon + std::log(tail(centre + half))));
  };
  if (slack(0) >= 0) return 0;
  double high = 1;
  while (slack(high) <= 0) high *= 2;
  return least_above_zero(slack, 0, high, 1e-10);
}

}  // namespace

double Accountant::renyi_epsilon(const NoisySums& sums) {
  std::vector<double>& divergences = divergences_[sums.share];
  double least = kNoPrivacy;
  for (std::size_t place = 0; place < renyi_orders().size(); ++place) {
    const double order = renyi_orders()[place];
    if (place == divergences.size())
      divergences.push_back(renyi_divergence(order, sums.share, noise_));
    least = std::min(least, (static_cast<double>(sums.count) * divergences[place]) +
                                std::log1p(-1 / order) -
                                (std::log(accounting_.delta * order) / (order - 1)));
  }
  return std::max(least, 0.0);
}

double Accountant::epsilon(const NoisySums& sums) {
  if (sums.count == 0) return 0;
  if (noise_ == 0) return kNoPrivacy;
  if (accounting_.method == Accounting::Method::kRenyi) return renyi_epsilon(sums);
  if (sums.share == 1) return gaussian_epsilon(noise_ / std::sqrt(sums.count), accounting_.delta);
  constexpr std::size_t kMostKept = 64;
  if (distributions_.size() > kMostKept) distributions_.clear();
  return distributions_.try_emplace(sums.share, sums.share, noise_)
      .first->second.epsilon(sums.count, accounting_.delta);
}

NoisySums Accountant::most_revealing(const std::set<NoisySums>& all) {
  // ε rises with both the share and the count.
  std::vector<NoisySums> unbeaten;
  for (const NoisySums& sums : std::views::reverse(all)) {
    if (sums.count > (unbeaten.empty() ? 0 : unbeaten.back().count)) unbeaten.push_back(sums);
  }
  if (unbeaten.empty()) return {};
  if (unbeaten.size() == 1 || noise_ == 0) return unbeaten.front();
  // Rényi's ε is quick to work out and is an upper bound, so it rules most of them out.
  std::multimap<double, NoisySums, std::greater<>> by_bound;
  for (const NoisySums& sums : unbeaten) by_bound.emplace(renyi_epsilon(sums), sums);
  std::pair<double, NoisySums> worst{-1, {}};
  for (const auto& [bound, sums] : by_bound) {
    if (bound <= worst.first) break;
    worst = std::max(worst, {epsilon(sums), sums});
  }
  return worst.second;
}

double epsilon_floor(const Accounting& accounting) {
  return Accountant(accounting, kMostNoise).epsilon({.share = 1, .count = 1});
}

double calibrate_noise(const Accounting& accounting, const std::set<NoisySums>& all,
                       double epsilon) {
  constexpr double kLeastNoise = 0.01;
  // Which sums reveal most depends a little on the noise, so that is asked again until it holds.
  NoisySums worst = Accountant(accounting, 1).most_revealing(all);
  if (worst.count == 0) return 0;
  for (double noise = 0;;) {
    const auto slack = [&](double tried) {
      return epsilon - Accountant(accounting, tried).epsilon(worst);
    };
    double high = 1;
    while (slack(high) <= 0) {
      high *= 2;
      if (high > kMostNoise)
        throw std::invalid_argument(
            text("no noise brings this accountant's epsilon down to {}", epsilon));
    }
    double low = high / 2;
    while (low > kLeastNoise && slack(low) > 0) low /= 2;
    noise = std::max(noise, slack(low) > 0 ? low : least_above_zero(slack, low, high, 1e-5));
    Accountant accountant(accounting, noise);
    const NoisySums earlier = std::exchange(worst, accountant.most_revealing(all));
    if (worst == earlier || accountant.epsilon(worst) <= epsilon) return noise;
  }
}

}  // namespace starling
