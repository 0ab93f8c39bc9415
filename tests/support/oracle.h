#pragma once

#include <vector>

#include "models/data/dataset.h"

/// The mathematics of dense networks in plain loops over doubles. It shares no code with the
/// product, so that tests can work out what a strategy must give.
namespace starling::oracle {

using Vector = std::vector<double>;

/// a x + b y
Vector mix(double a, const Vector& x, double b, const Vector& y);

struct Network {
  std::vector<int> widths;  ///< From the input to the classes.
  /// The units of each hidden layer that are not silenced; empty for all.
  std::vector<std::vector<int>> alive;
  int activation_bits = 0;

  /// 1 for the parameters that touch no silenced unit, else 0.
  Vector mask() const;
  double loss(const Vector& weights, const Split& data, const ExampleIds& examples) const;
  /// Of the mean cross-entropy plus l2/2 times the squares; 0 outside the mask.
  Vector gradient(const Vector& weights, const Split& data, const ExampleIds& examples,
                  double l2) const;
};

/// The nearest of 2^bits even levels from -M to M, for the numbers within `mask`. 64 is exact.
Vector quantize(const Vector& numbers, int bits, const Vector& mask);

struct Adam {
  double lr = 0;
  Vector mean;
  Vector square;
  int steps = 0;

  /// The change that one step makes.
  Vector step(const Vector& gradient);
};

}  // namespace starling::oracle
