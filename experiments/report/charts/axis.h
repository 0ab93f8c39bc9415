#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "experiments/results/comparison.h"

namespace starling::reporting {

enum class Unit : std::uint8_t { kPlain, kSeconds, kBytes, kJoules };

/// Four digits in the unit that suits the amount, such as "1.25 MB".
std::string amount_text(double amount, Unit unit);

/// Maps values to places along one side of a plot.
struct Axis {
  struct Tick {
    double value = 0;
    std::string label;
  };

  std::string title;
  Unit unit = Unit::kPlain;
  Limits limits;  ///< It has no tick outside what the quantity can be.
  bool logarithmic = false;
  bool whole = false;  ///< Its ticks are whole numbers.
  double low = 0;
  double high = 1;

  /// Spans the values with a margin. It stays logarithmic only if they differ thirtyfold, and then
  /// puts 0 at its edge.
  void fit(const std::vector<double>& values);
  /// From 0 to 1.
  double share(double value) const;
  /// No more than about `most`.
  std::vector<Tick> ticks(double most) const;
  /// The title with the unit of the ticks.
  std::string heading() const;
};

}  // namespace starling::reporting
