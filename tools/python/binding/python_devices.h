#pragma once

#include <set>
#include "devices/api/strategy.h"
#include "models/ops/ops.h"
#include "tools/python/binding/interpreter_lock.h"

namespace starling::python {

/// A Python class that plays a part in a strategy.
struct PythonClass {
  std::string role;  ///< The name of its base in the package, such as Client.
  SharedObject make;
  std::set<std::string> overrides;
};

/// Has the class make the strategy's devices, its servers or its selector, whichever its role is.
void give_role(Strategy& strategy, const PythonClass& python);

/// `make(serial)` gives an object with the method _aggregate.
AggregationRule aggregation_by(SharedObject make);

}  // namespace starling::python
