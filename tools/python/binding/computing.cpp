#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <set>
#include "tools/python/binding/conversions.h"
#include "tools/python/binding/functions.h"
#include "tools/python/binding/parts.h"

// What a hook may know of its own device, and have it compute.

namespace starling::python {
namespace {

/// From the tuple of starling._training.options.
LocalTrainingOptions training_options_from(nb::handle given, const Trainer& trainer) {
  LocalTrainingOptions options{nb::cast<double>(given[0]), nb::cast<double>(given[1])};
  if (!given[2].is_none()) options.correction.offset = weights_from(given[2]);
  options.objective = objective_from(given[4]);
  if (nb::cast<bool>(given[5])) options.examples = trainer.public_examples();
  if (given[3].is_none()) return options;
  const auto transform = nb::cast<FunctionHandle>(given[3][0]);
  const Function& function = *transform.function;
  if (transform.draws() || function.results.size() != 1 ||
      function.results[0].kind != Function::Result::Kind::kWeights)
    throw std::invalid_argument("a transform must give one gradient, and draw no random numbers");
  options.correction.hook = TracedOp::kOp.code;
  options.correction.hook_arguments = OpArguments::of(
      TracedOp{.function = function.id, .numbers = nb::cast<std::vector<double>>(given[3][1])});
  return options;
}

std::int64_t checked_steps(std::int64_t steps) {
  if (steps < 0) throw std::invalid_argument("the steps and the epochs may not be negative");
  return steps;
}

/// A Choice keeps only a view of its words.
std::string_view as_literal(const std::string& word) {
  static std::set<std::string> words;
  return *words.insert(word).first;
}

void bind_knowledge(nb::module_& module) {
  constexpr auto kOf = HookCall::device_of;
  module.def("device_id", [](Serial actor) { return kOf(actor).id(); });
  module.def("now", [](Serial actor) { return seconds_of(kOf(actor).now()); });
  module.def("profile", [](Serial actor) { return to_python(kOf(actor).profile()); });
  module.def("model", [](Serial actor) { return to_python(kOf(actor).model()); });
  module.def(
      "set_model", [](Serial actor, nb::handle model) { kOf(actor).adopt(weights_from(model)); },
      nb::arg(), nb::arg().none());
  module.def("tensors", [](Serial actor) {
    nb::list tensors;
    const Layout& layout = kOf(actor).model().layout();
    for (const Block& block : layout.blocks) {
      if (block.offset < layout.trainable)
        tensors.append(nb::make_tuple(block.name, block.offset, block.count()));
    }
    return tensors;
  });
  module.def("setting_number", [](Serial actor, const std::string& name) {
    return kOf(actor).settings().number(name);
  });
  module.def("setting_text", [](Serial actor, const std::string& name) {
    return kOf(actor).settings().text(name);
  });
  module.def("draw_key", [](Serial actor) { return kOf(actor).draw_key("python"); });
  module.def("read", [](Serial actor, const NumberHandle& number) {
    const Device& device = kOf(actor);
    const nb::gil_scoped_release released;
    return device.read_number(own(number));
  });
  module.def("read_numbers", [](Serial actor, nb::handle handle) {
    const Device& device = kOf(actor);
    const bool is_tensor = nb::isinstance<TensorHandle>(handle);
    const Weights& numbers = is_tensor ? tensor_from(handle).numbers : weights_from(handle);
    const std::vector<double> read = [&] {
      const nb::gil_scoped_release released;
      return device.read_numbers(numbers);
    }();
    return nb::make_tuple(nb::bytes(read.data(), read.size() * sizeof(double)),
                          numbers.space->number_bits,
                          is_tensor ? nb::list() : blocks_of(numbers.layout()));
  });
  module.def("log_metric", [](Serial actor, const std::string& name, nb::handle given) {
    const MetricValue value = nb::isinstance<NumberHandle>(given)
                                  ? MetricValue(own(nb::cast<const NumberHandle&>(given)))
                                  : MetricValue(nb::cast<double>(nb::float_(given)));
    const nb::gil_scoped_release released;
    kOf(actor).log_metric(name, value);
  });
  module.def("note", [](Serial actor, const std::string& event, const std::string& reason,
                        std::int64_t staleness) {
    kOf(actor).note({as_literal(event), as_literal(reason), 0, 0, 0, staleness});
  });
}

void bind_training(nb::module_& module) {
  constexpr auto kOf = [](Serial actor) -> Trainer& { return HookCall::device_of(actor); };
  module.def(
      "steps_in",
      [=](Serial actor, std::optional<std::int64_t> epochs, bool is_public) {
        const Trainer& trainer = kOf(actor);
        const std::int64_t each = is_public ? trainer.steps_per_epoch(trainer.public_examples())
                                            : trainer.steps_per_epoch();
        return epochs ? *epochs * each : trainer.train_settings().steps_in_a_round(each);
      },
      nb::arg(), nb::arg().none(), nb::arg());
  module.def("time_for", [=](Serial actor, std::int64_t steps) {
    return seconds_of(kOf(actor).time_for(checked_steps(steps)));
  });
  module.def("train", [=](Serial actor, std::int64_t steps, nb::handle options) {
    HookCall::wait_for("train",
                       outcome_of(kOf(actor).train_own_model(
                           checked_steps(steps), training_options_from(options, kOf(actor)))));
  });
  module.def(
      "train_in_round", [](Serial call, nb::handle model, std::int64_t steps, nb::handle options) {
        Optimizer& optimizer = *HookCall::scope_of<ClientRound>(call).optimizer;
        Trainer& client = *HookCall::running().actor().device();
        HookCall::wait_for(
            "train", outcome_of(client.train(weights_from(model), optimizer, checked_steps(steps),
                                             training_options_from(options, client))));
      });
  module.def("apply_gradient", [=](Serial actor, nb::handle given, double gain) {
    Trainer& trainer = kOf(actor);
    const Weights& gradient = weights_from(given);
    const nb::gil_scoped_release released;
    trainer.apply_gradient(gradient, gain);
  });
  module.def("measure_loss", [=](Serial actor, nb::handle model) {
    HookCall::wait_for("loss", outcome_of(kOf(actor).measure_loss(weights_from(model))));
  });
  module.def("pause", [](Serial actor, double seconds) {
    HookCall::wait_for("pause", outcome_of(HookCall::device_of(actor).pause(time_from(seconds))));
  });
}

Task<Outcome> gradient_on(Trainer* trainer, Weights model, std::optional<Batch> batch,
                          BoundFunction objective) {
  const GradientOptions options{std::move(objective)};
  if (!batch) co_return Outcome(co_await trainer->gradient_of(options.objective, model));
  const Gradients made = co_await trainer->differentiate(model, *batch, options);
  co_return Outcome(made.of_model);
}

void bind_passes(nb::module_& module) {
  constexpr auto kOf = [](Serial actor) -> Trainer& { return HookCall::device_of(actor); };
  constexpr auto kExamples = [](Trainer& trainer, bool is_public) {
    return is_public ? trainer.public_examples() : trainer.examples();
  };
  module.def("next_batch", [=](Serial actor) { return to_python(kOf(actor).next_batch()); });
  module.def(
      "compute_gradient",
      [=](Serial actor, nb::handle model, const BatchHandle* batch, nb::handle loss) {
        HookCall::wait_for("gradient",
                           gradient_on(&kOf(actor), weights_from(model),
                                       batch != nullptr ? std::optional(own(*batch)) : std::nullopt,
                                       objective_from(loss)));
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("outputs",
             [=](Serial actor, nb::handle model, bool is_public, const std::string& place) {
               HookCall::wait_for(
                   "outputs", outcome_of(kOf(actor).outputs(
                                  weights_from(model), kExamples(kOf(actor), is_public), place)));
             });
  module.def(
      "compute",
      [=](Serial actor, nb::handle model, const BatchHandle* batch, bool is_public,
          nb::handle function) {
        const Batch given =
            batch != nullptr ? own(*batch) : Batch{kExamples(kOf(actor), is_public)};
        HookCall::wait_for("compute", outcome_of(kOf(actor).compute(weights_from(model), given,
                                                                    objective_from(function))));
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("sums", [](Serial call) {
    return to_python(HookCall::scope_of<ClientRound>(call).optimizer->sums());
  });
  module.def("train_eagerly",
             [](Serial call, nb::handle model, std::int64_t steps, std::string words) {
               Value& state = *HookCall::scope_of<ClientRound>(call).eager_state;
               Trainer& client = *HookCall::running().actor().device();
               HookCall::wait_for("fit", outcome_of(client.train_eagerly(weights_from(model), steps,
                                                                         std::move(words), state)));
             });
}

}  // namespace

void bind_computing(nb::module_& module) {
  bind_knowledge(module);
  bind_training(module);
  bind_passes(module);
}

}  // namespace starling::python
