#pragma once

#include <cmath>
#include <numeric>
#include <vector>
#include "models/data/dataset.h"

namespace starling {

/// A share for each label, summing to 1.
using LabelShares = std::vector<double>;

inline LabelShares shares_of(const std::vector<std::int64_t>& counts) {
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  LabelShares shares;
  for (const std::int64_t count : counts)
    shares.push_back(total > 0 ? static_cast<double>(count) / total : 0);
  return shares;
}

inline LabelShares uniform_on(const Labels& labels, std::size_t classes) {
  std::vector<std::int64_t> counts(classes);
  for (const Label label : labels) counts[label] = 1;
  return shares_of(counts);
}

inline Labels labels_held(const std::vector<std::int64_t>& counts) {
  Labels labels;
  for (Label label = 0; label < std::ssize(counts); ++label) {
    if (counts[label] > 0) labels.push_back(label);
  }
  return labels;
}

/// With natural logarithms, so from 0 to ln 2.
inline double jensen_shannon(const LabelShares& p, const LabelShares& q) {
  double sum = 0;
  for (std::size_t i = 0; i < p.size(); ++i) {
    for (const double share : {p[i], q[i]})
      sum += share > 0 ? share * std::log(2 * share / (p[i] + q[i])) : 0;
  }
  return sum / 2;
}

inline double affinity(const Labels& labels, const LabelShares& goal) {
  return std::exp(-8 * jensen_shannon(uniform_on(labels, goal.size()), goal));
}

}  // namespace starling
