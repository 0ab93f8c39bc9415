#pragma once

#include <span>
#include <vector>

#include "models/backend/cpu/aligned_vector.h"

// These read many vectors where they lie. None of their numbers may be NaN.

namespace starling {

/// For each column, the mean of what is left without the `trimmed` smallest and largest.
template <class T>
void trimmed_means(std::span<const T* const> rows, Index columns, Index trimmed, T* out);

/// Between all pairs of rows, as a square matrix. It subtracts before it squares, so rows that lie
/// close together and far from 0 lose nothing.
template <class T>
std::vector<double> squared_distances(std::span<const T* const> rows, Index columns);

}  // namespace starling
