#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include "models/backend/torch/import/traced_function.h"
#include "tools/python/binding/conversions.h"
#include "tools/python/binding/parts.h"

namespace starling::python {
namespace {

/// Adding an op may have the waiting ones computed, and Ctrl-C needs the lock meanwhile.
template <class Add>
auto adding_an_op(const Add& add) {
  if (!HookCall::running().actor().outline().space->dataflow->is_full()) return add();
  const nb::gil_scoped_release released;
  return add();
}

template <class Add>
nb::object result_of(const Add& add) {
  return to_python(adding_an_op(add));
}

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
          "__truediv__",
          [](Handle a, double divisor) {
            return scaled(a, nb::cast<double>(nb::float_(1.0) / nb::float_(divisor)));
          },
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

nb::list call_traced(const TracedFunction& function, nb::handle handles,
                     std::vector<double> numbers) {
  const Actor& actor = HookCall::running().actor();
  Weights outline = actor.outline();
  OpInputs inputs;
  detail::WeightsList vectors;
  for (const nb::handle handle : handles) {
    if (nb::isinstance<NumberHandle>(handle)) {
      inputs.push_back(&own(*nb::inst_ptr<NumberHandle>(handle)).value);
      continue;
    }
    const Weights& weights = weights_from(handle);
    if (vectors.empty()) outline.size = weights.size;
    vectors.push_back(&weights);
    detail::require_size(weights, outline.size);
    inputs.push_back(&weights.value);
  }
  if (function.draws && actor.device() == nullptr)
    throw std::invalid_argument("an aggregator has no random stream for its op to draw from");
  const TracedOp op{function.id, outline.size,
                    function.draws ? actor.device()->draw_key("traced op") : 0, std::move(numbers)};
  std::vector<std::int64_t> bytes;
  for (const bool is_number : function.gives_number)
    bytes.push_back(is_number ? 0 : outline.space->bytes(outline.size));
  std::vector<Value> outputs(bytes.size());
  const auto the_op = [&]() -> const auto& { return op; };
  adding_an_op([&] { detail::add_op(*outline.space, the_op, inputs, bytes, outputs); });
  nb::list results;
  for (std::size_t place = 0; place < outputs.size(); ++place) {
    if (function.gives_number[place]) {
      results.append(to_python(LazyNumber(outputs[place])));
      continue;
    }
    const Weights result{outputs[place], outline.size, outline.space, vectors.front()->lineage};
    results.append(result_of([&] { return detail::with_statistics_of_inputs(result, vectors); }));
  }
  return results;
}

}  // namespace

void bind_handles(nb::module_& module) {
  bind_weights(module);
  bind_built_in_ops(module);
  nb::class_<TracedFunction>(module, "TracedFunction")
      .def_static("load",
                  [](nb::handle members, std::uint64_t id, const std::string& name,
                     std::vector<bool> gives_number) {
                    return TracedFunction::load(archive_from(members), id, name,
                                                std::move(gives_number));
                  })
      .def("__call__", call_traced);
}

}  // namespace starling::python
