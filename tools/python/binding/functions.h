#pragma once

#include <nanobind/nanobind.h>

#include "models/ops/tracing/tracing.h"

namespace starling::python {

namespace nb = nanobind;

struct FunctionHandle {
  /// Whether it needs a key for random numbers.
  bool draws() const;

  SharedFunction function;
};

/// From None, or from the function, the frozen models, the other handles and the numbers.
BoundFunction objective_from(nb::handle bound);

/// The name, the shape and whether it trains, for each tensor in a model's vector.
nb::list blocks_of(const Layout& layout);
/// The name, the shape and whether it is whole, for each of the data's named features.
nb::list columns_of(const Dataset& data);

}  // namespace starling::python
