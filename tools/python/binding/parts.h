#pragma once

#include "experiments/catalog.h"
#include "tools/python/binding/interpreter_lock.h"

// The parts of the module starling._core. starling/_core.pyi lists what each of them adds.

namespace starling::python {

void bind_handles(nb::module_& module);
void bind_computing(nb::module_& module);
void bind_talking(nb::module_& module);
void bind_strategies(nb::module_& module, nb::class_<Catalog>& catalog);
void bind_inputs(nb::class_<Catalog>& catalog);
void bind_studies(nb::module_& module);

}  // namespace starling::python
