#pragma once

#include <span>
#include <vector>

#include "models/backend/cpu/aligned_vector.h"

// These read many vectors where they lie. They find those that are not finite on the way, since a
// pass of its own through so much memory would cost a fifth as much as they do.

namespace starling {

/// For each column, the mean of what is left without the `trimmed` smallest and largest. It gives
/// up, and returns false, if a number is not finite.
template <class T>
[[nodiscard]] bool trimmed_means(std::span<const T* const> rows, Index columns, Index trimmed,
                                 T* out);

/// Between all pairs of rows, as a square matrix. It subtracts before it squares, so rows that lie
/// close together and far from 0 lose nothing. A row that is not finite is NaN away from itself.
template <class T>
std::vector<double> squared_distances(std::span<const T* const> rows, Index columns);

}  // namespace starling
