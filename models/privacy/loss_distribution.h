#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <vector>

namespace starling {

/// The distribution of the privacy loss of one Gaussian sum over a Poisson sample, on a grid.
/// Losses add up over sums, so many sums have its convolution (Koskela, Jalko and Honkela, AISTATS
/// 2020). The mass between two points of the grid goes to both, in the way that never understates
/// ε (Doroshenko et al., Connect the dots, PoPETs 2022).
class LossDistribution {
 public:
  /// Rounding in the Fourier transform would swamp a smaller δ.
  static constexpr double kLeastDelta = 1e-10;

  /// The share must be below 1, and the noise multiplier above 0.
  LossDistribution(double share, double noise);

  double epsilon(std::int64_t sums, double delta);

 private:
  /// The loss when a unit is removed, or when one is added.
  struct Direction {
    std::int64_t first = 0;  ///< The loss of the first mass, in steps of the grid.
    std::vector<double> masses;
    /// The logarithms of E exp(±slope × loss), which bound the tails of a sum of many.
    std::vector<double> upper_moments, lower_moments;
    std::vector<std::complex<double>> spectrum;  ///< At the last size that was needed.
  };

  double epsilon_of(Direction& direction, std::int64_t sums, double delta) const;

  double step_;
  std::array<Direction, 2> directions_;
};

}  // namespace starling
