// Functions that Python has exported, and what it must know of a model to export one.

#include "tools/python/binding/functions.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>

#include "models/backend/torch/import/eager_model.h"
#include "models/backend/torch/import/traced_function.h"
#include "models/backend/torch/kernels/eager_fit.h"
#include "models/program/linking.h"
#include "models/spec/hidden_values.h"
#include "tools/python/binding/conversions.h"
#include "tools/python/binding/parts.h"

namespace starling::python {
namespace {

using InputTuple = std::tuple<int, Sizes, bool, bool, int>;

InputTuple tuple_of(const Function::Input& input) {
  return {static_cast<int>(input.kind), input.shape, input.is_whole, input.wants_gradient,
          input.size};
}

FunctionHandle load_exported_function(nb::handle members, std::string name,
                                      const std::vector<InputTuple>& inputs,
                                      const std::vector<std::tuple<int, Sizes, bool>>& results,
                                      std::vector<int> models, const std::array<double, 6>& flops) {
  Function described{.name = std::move(name),
                     .models = std::move(models),
                     .own_flops = {{flops[0], flops[1], flops[2]}, {flops[3], flops[4], flops[5]}}};
  for (const auto& [kind, shape, is_whole, wants_gradient, size] : inputs)
    described.inputs.push_back(
        {static_cast<Function::Input::Kind>(kind), shape, is_whole, wants_gradient, size});
  for (const auto& [kind, shape, is_whole] : results)
    described.results.push_back({static_cast<Function::Result::Kind>(kind), shape, is_whole});
  return {load_function(archive_from(members), std::move(described))};
}

detail::CallArguments arguments_from(nb::handle handles, std::vector<double> numbers) {
  detail::CallArguments call{.numbers = std::move(numbers),
                             .space = HookCall::running().actor().outline().space};
  for (const nb::handle handle : handles) {
    if (nb::isinstance<NumberHandle>(handle)) {
      call.add_handle(own(*nb::inst_ptr<NumberHandle>(handle)));
    } else if (nb::isinstance<TensorHandle>(handle)) {
      call.add_handle(tensor_from(handle));
    } else {
      call.add_handle(weights_from(handle));
    }
  }
  return call;
}

nb::list call_exported(const FunctionHandle& called, nb::handle handles,
                       std::vector<double> numbers) {
  const detail::CallArguments call = arguments_from(handles, std::move(numbers));
  Device* device = HookCall::running().actor().device();
  const bool draws = called.draws();
  if (draws && device == nullptr)
    throw std::invalid_argument("an aggregator has no random stream for its op to draw from");
  const RandomKey key = draws ? device->draw_key("traced op") : 0;
  nb::list results;
  for (const Handle& result : adding_an_op([&] { return call.results(*called.function, key); }))
    results.append(std::visit([](const auto& each) { return to_python(each); }, result));
  return results;
}

/// It is valid for as long as Python keeps it.
struct ModelForm {
  ModelForm(const Layout& layout, const Dataset& data)
      : model(layout),
        features(tuple_of(features_input(layout, data))),
        targets(tuple_of(targets_input(layout, data))),
        task(name_of(data.task)),
        columns(columns_of(data)),
        has_shifted_labels(data.has_shifted_labels) {}

  EagerModel model;
  InputTuple features, targets;
  std::string task;
  nb::list columns;
  bool has_shifted_labels;
};

/// Two models are the same if this is, as long as a ModelForm keeps the first one's graph alive.
nb::tuple identity_of(const Layout& layout, const Dataset& data) {
  return nb::make_tuple(std::bit_cast<std::uintptr_t>(layout.graph.get()),
                        std::bit_cast<std::uintptr_t>(layout.module_state.get()),
                        static_cast<int>(data.task), data.shape.numbers(), data.targets_each,
                        data.has_shifted_labels, nb::repr(nb::cast(data.target_shape)),
                        nb::repr(columns_of(data)));
}

void bind_model_forms(nb::module_& module) {
  using Form = const ModelForm&;
  nb::class_<ModelForm>(module, "ModelForm")
      .def_static("of",
                  [](nb::handle given) {
                    const Weights& weights = weights_from(given);
                    return std::make_unique<ModelForm>(weights.layout(), *weights.space->data);
                  })
      .def_static("identity_of",
                  [](nb::handle given) {
                    const Weights& weights = weights_from(given);
                    return identity_of(weights.layout(), *weights.space->data);
                  })
      .def_static(
          "of_fit",
          [] { return std::make_unique<ModelForm>(layout_of_eager_fit(), data_of_eager_fit()); })
      .def_static("identity_of_fit",
                  [] { return identity_of(layout_of_eager_fit(), data_of_eager_fit()); })
      .def_ro("features", &ModelForm::features)
      .def_ro("targets", &ModelForm::targets)
      .def_ro("task", &ModelForm::task)
      .def_ro("has_shifted_labels", &ModelForm::has_shifted_labels)
      .def_ro("columns", &ModelForm::columns)
      .def_prop_ro("address", [](Form form) { return form.model.address(); })
      .def_prop_ro("digest", [](Form form) { return form.model.layout().digest; })
      .def_prop_ro("ending", [](Form form) { return form.model.layout().graph->training.ending; })
      .def_prop_ro("blocks", [](Form form) { return blocks_of(form.model.layout()); })
      .def_prop_ro("kept",
                   [](Form form) {
                     nb::list names;
                     if (const auto& state = form.model.layout().module_state) {
                       for (const auto& [name, tensor] : state->kept) names.append(name);
                     }
                     return names;
                   })
      .def("shape_at", [](Form form, const std::string& place) {
        Sizes shape = shape_at(form.model.layout(), place);
        // A sequence that is trimmed is traced at its full length.
        for (std::size_t axis = 1; axis < shape.size(); ++axis) {
          if (shape[axis] < 0) shape[axis] = std::get<Sizes>(form.features).back();
        }
        return shape;
      });
}

void add_loss(Catalog& catalog, nb::handle declared) {
  catalog.losses.add(
      {nb::cast<std::string>(declared.attr("name")), "A loss that was given in Python."},
      [trace = share(declared.attr("trace"))](const Function::Input& output,
                                              const Function::Input& targets, TaskKind task) {
        const InterpreterLock lock;
        const nb::object traced =
            (*trace)(tuple_of(output), tuple_of(targets), std::string(name_of(task)));
        if (nb::isinstance<nb::str>(traced))
          throw std::invalid_argument(nb::cast<std::string>(traced));
        return nb::cast<const FunctionHandle&>(traced).function;
      });
  note_code(catalog, declared);
}

}  // namespace

bool FunctionHandle::draws() const {
  return std::ranges::any_of(function->program.nodes,
                             [](const GraphNode& node) { return node.stream != 0; });
}

BoundFunction objective_from(nb::handle bound) {
  if (bound.is_none()) return {};
  detail::CallArguments call = arguments_from(bound[2], nb::cast<std::vector<double>>(bound[3]));
  for (const nb::handle model : nb::object(bound[1]))
    call.frozen.push_back(weights_from(model).value);
  return [objective = call.objective(*nb::cast<const FunctionHandle&>(bound[0]).function)](
             const Weights&) { return objective; };
}

nb::list blocks_of(const Layout& layout) {
  nb::list blocks;
  for (const Block& block : layout.blocks)
    blocks.append(nb::make_tuple(block.name, block.shape, block.offset < layout.trainable));
  return blocks;
}

nb::list columns_of(const Dataset& data) {
  nb::list columns;
  for (const NamedInput& column : data.columns)
    columns.append(nb::make_tuple(column.name, column.shape, column.is_whole));
  return columns;
}

void bind_functions(nb::module_& module, nb::class_<Catalog>& catalog) {
  nb::class_<FunctionHandle>(module, "Function")
      .def_static("load", load_exported_function)
      .def("__call__", call_exported);
  bind_model_forms(module);
  catalog.def("add_loss", add_loss);
}

}  // namespace starling::python
