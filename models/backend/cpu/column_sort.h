#pragma once

#include <cstdint>

namespace starling {

/// Sorts each column of a row-major matrix of floats or doubles, none of which may be NaN. It
/// exchanges stretches of whole rows, so it suits few rows and many columns.
template <class T>
void sort_columns(T* matrix, std::int64_t rows, std::int64_t columns);

}  // namespace starling
