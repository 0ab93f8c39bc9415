#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include "models/backend/torch/kernels/compute.h"
#include "models/data/formats/package_files.h"
#include "sim/base/memory_limit.h"
#include "tools/python/binding/hook_call.h"
#include "tools/python/binding/parts.h"

namespace starling::python {
namespace {

/// A message may quote bytes of a file that are not UTF-8.
void raise_in_python(nb::handle type, const std::exception& error) {
  const std::string message = cause_of(error);
  const nb::object decoded =
      nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace"));
  PyErr_SetObject(type.ptr(), decoded.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto own_type = [](const char* name) {
    return nb::object(nb::module_::import_("starling._errors").attr(name));
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const std::logic_error& error) {
    raise_in_python(PyExc_ValueError, error);
  } catch (const InputError& error) {
    raise_in_python(own_type("ConfigError"), error);
  } catch (const std::exception& error) {
    if (!HookCall::unwind_with(thrown)) raise_in_python(own_type("RunError"), error);
  }
}

}  // namespace
}  // namespace starling::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_core, module) {
  using namespace starling;
  using namespace starling::python;
  // Python need not free a script's globals as it exits, and they may hold handles.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  nb::class_<Catalog> catalog(module, "Catalog");
  catalog.def("__init__", [](Catalog* place) { add_torch_models((new (place) Catalog)->models); });
  bind_inputs(catalog);
  bind_strategies(module, catalog);
  bind_handles(module);
  bind_functions(module, catalog);
  bind_computing(module);
  bind_talking(module);
  bind_studies(module);
  module.def("use_package_files", [](std::string certificates, std::vector<std::string> decoder) {
    PackageFiles::certificates = std::move(certificates);
    PackageFiles::parquet_decoder = std::move(decoder);
  });
}
