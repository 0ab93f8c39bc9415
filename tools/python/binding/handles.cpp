#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include "tools/python/binding/conversions.h"
#include "tools/python/binding/parts.h"

namespace starling::python {
namespace {

/// Dividing by zero raises what it does in Python.
double inverse(double divisor) { return nb::cast<double>(nb::float_(1.0) / nb::float_(divisor)); }

nb::object scaled(const WeightsHandle& handle, double factor) {
  return result_of([&] { return factor * own(handle); });
}

void bind_weights(nb::module_& module) {
  using Handle = const WeightsHandle&;
  nb::class_<WeightsHandle>(
      module, "Weights",
      "A handle to one number for each parameter of a model: its weights, a gradient or a change. "
      "Handles add, subtract and scale, and a function with @starling.op does anything else.")
      .def_prop_ro(
          "size", [](Handle a) { return a.weights.size; },
          "The model's width, which may differ between devices.")
      .def_prop_ro(
          "count", [](Handle a) { return own(a).layout().trainable; },
          "How many numbers an op gets for it. Running statistics are not among them.")
      .def(
          "__add__", [](Handle a, Handle b) { return result_of([&] { return own(a) + own(b); }); },
          nb::is_operator())
      .def(
          "__sub__", [](Handle a, Handle b) { return result_of([&] { return own(a) - own(b); }); },
          nb::is_operator())
      .def(
          "__radd__",  // It lets sum() start from 0.
          [](Handle a, int start) {
            return start == 0 ? scaled(a, 1) : nb::object(nb::not_implemented());
          },
          nb::is_operator())
      .def("__mul__", scaled, nb::is_operator())
      .def("__rmul__", scaled, nb::is_operator())
      .def(
          "__truediv__", [](Handle a, double divisor) { return scaled(a, inverse(divisor)); },
          nb::is_operator())
      .def("__neg__", [](Handle a) { return scaled(a, -1); })
      .def("__copy__", [](nb::object a) { return a; })
      .def("__deepcopy__", [](nb::object a, nb::handle /*seen*/) { return a; })
      .attr("__array_ufunc__") = nb::none();

  const auto refuse_to_read = [](const NumberHandle&) -> bool {
    throw nb::type_error("a Number has not been computed yet; self.read(number) waits for it");
  };
  nb::class_<NumberHandle>(module, "Number",
                           "A handle to one computed number, such as a loss. It can be sent, "
                           "logged or given to an op without being known.")
      .def("__bool__", refuse_to_read)
      .def("__float__", refuse_to_read);
}

void bind_built_in_ops(nb::module_& module) {
  module.def("mean", [](nb::handle models) {
    std::vector<Weights> all;
    for (const nb::handle model : models) all.push_back(weights_from(model));
    return result_of([&] { return all.size() == 2 ? mean(all[0], all[1]) : mean(all); });
  });
  module.def("weighted_mean", [](nb::handle terms) {
    std::vector<Term> all;
    for (const nb::handle term : terms)
      all.push_back({nb::cast<double>(term[1]), weights_from(term[0])});
    Aggregator sum;
    {
      const nb::gil_scoped_release released;
      for (const Term& term : all) sum.add(term.weights, term.coefficient);
    }
    return result_of([&] { return sum.take().value(); });
  });
  module.def("add_change", [](nb::handle model, nb::handle change, double rate) {
    const Weights& base = weights_from(model);
    const Weights& step = weights_from(change);
    return result_of([&] { return add_change(base, step, rate); });
  });
  module.def("with_statistics", [](nb::handle numbers, nb::handle source) {
    const Weights& trained = weights_from(numbers);
    const Weights& statistics = weights_from(source);
    return result_of([&] { return with_statistics(trained, statistics); });
  });
  module.def("squared_distance", [](nb::handle first, nb::handle second) {
    const Weights& a = weights_from(first);
    const Weights& b = weights_from(second);
    return result_of([&] { return LazyNumber(squared_distance(a, b)); });
  });
}

void bind_tensors(nb::module_& module) {
  using Handle = const TensorHandle&;
  constexpr auto kScaled = [](Handle a, double factor) {
    return result_of([&] { return factor * own(a); });
  };
  nb::class_<TensorHandle>(
      module, "Tensor",
      "A handle to numbers of any shape, such as prototypes, logits or a part of a model. Handles "
      "add, subtract and scale, and a function with @starling.op does anything else.")
      .def_prop_ro("shape", [](Handle a) { return nb::tuple(nb::cast(a.tensor.shape())); })
      .def_prop_ro(
          "is_whole", [](Handle a) { return a.tensor.is_whole(); },
          "Whether it holds integers, such as labels.")
      .def(
          "__add__", [](Handle a, Handle b) { return result_of([&] { return own(a) + own(b); }); },
          nb::is_operator())
      .def(
          "__sub__", [](Handle a, Handle b) { return result_of([&] { return own(a) - own(b); }); },
          nb::is_operator())
      .def(
          "__radd__",
          [=](Handle a, int start) {
            return start == 0 ? kScaled(a, 1) : nb::object(nb::not_implemented());
          },
          nb::is_operator())
      .def("__mul__", kScaled, nb::is_operator())
      .def("__rmul__", kScaled, nb::is_operator())
      .def(
          "__truediv__", [=](Handle a, double divisor) { return kScaled(a, inverse(divisor)); },
          nb::is_operator())
      .def("__neg__", [=](Handle a) { return kScaled(a, -1); })
      .def("__copy__", [](nb::object a) { return a; })
      .def("__deepcopy__", [](nb::object a, nb::handle /*seen*/) { return a; })
      .attr("__array_ufunc__") = nb::none();
  nb::class_<BatchHandle>(module, "Minibatch", "A handle to one minibatch of a device's examples.")
      .def("__len__", [](const BatchHandle& handle) { return handle.batch.count(); });

  module.def("constant", [](const Sizes& shape, const std::vector<double>& numbers, bool is_whole) {
    return result_of([&] {
      Tensor made = constant(*HookCall::running().actor().outline().space, shape, numbers);
      if (is_whole) made.form = TensorForm::of(shape, TensorForm::Kind::kWhole);
      return made;
    });
  });
  module.def("exact", [](nb::handle tensor) { return to_python(exact(tensor_from(tensor))); });
  module.def("mean_of_tensors", [](nb::handle given, const std::vector<double>& weights) {
    std::vector<Tensor> tensors;
    for (const nb::handle tensor : given) tensors.push_back(tensor_from(tensor));
    return to_python([&] {
      const nb::gil_scoped_release released;
      return mean(tensors, weights);
    }());
  });
  module.def("part_of", [](nb::handle given, const std::vector<std::string>& patterns) {
    const Weights& model = weights_from(given);
    return result_of([&] { return part_of(model, ParameterSet::named(model.layout(), patterns)); });
  });
  module.def("with_part",
             [](nb::handle given, const std::vector<std::string>& patterns, nb::handle part) {
               const Weights& model = weights_from(given);
               const Tensor& numbers = tensor_from(part);
               return result_of([&] {
                 return with_part(model, ParameterSet::named(model.layout(), patterns), numbers);
               });
             });
}

}  // namespace

void bind_handles(nb::module_& module) {
  bind_weights(module);
  bind_built_in_ops(module);
  bind_tensors(module);
}

}  // namespace starling::python
