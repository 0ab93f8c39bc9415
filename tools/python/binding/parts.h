#pragma once

#include <set>

#include "devices/api/strategy.h"
#include "experiments/catalog.h"
#include "models/ops/ops.h"
#include "tools/python/binding/interpreter_lock.h"

// The parts of the module starling._core. starling/_core.pyi lists what each of them adds.

namespace starling::python {

void bind_handles(nb::module_& module);
void bind_functions(nb::module_& module, nb::class_<Catalog>& catalog);
void bind_computing(nb::module_& module);
void bind_talking(nb::module_& module);
void bind_strategies(nb::module_& module, nb::class_<Catalog>& catalog);
void bind_inputs(nb::class_<Catalog>& catalog);
void bind_studies(nb::module_& module);

/// A run's id then depends on the code behind the name that was declared, if the run uses it.
void note_code(Catalog& catalog, nb::handle declared);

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
