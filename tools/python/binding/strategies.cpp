#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include "devices/federation/synchronous_server.h"
#include "sim/io/strings.h"
#include "tools/python/binding/parts.h"

// Turns the declarations of starling/_declarations.py into entries of a catalog.

namespace starling::python {
namespace {

template <class Value>
Value member(nb::handle object, const char* name) {
  return nb::cast<Value>(object.attr(name));
}

Description description_of(nb::handle declared) {
  static const std::map<std::string, Type> types{{"bool", Type::kFlag},
                                                 {"int", Type::kInteger},
                                                 {"float", Type::kNumber},
                                                 {"Seconds", Type::kTime},
                                                 {"str", Type::kText}};
  Description description{member<std::string>(declared, "name"),
                          member<std::string>(declared, "summary")};
  for (const nb::handle parameter : declared.attr("parameters")) {
    const Type type = types.at(member<std::string>(parameter, "type"));
    description.parameters.push_back(
        {member<std::string>(parameter, "name"), type,
         member<std::optional<std::string>>(parameter, "default").value_or(kRequired), "",
         type == Type::kTime ? Range() : kAnyNumber});
  }
  return description;
}

Chosen<Strategy> built_in_strategy(const std::string& name) {
  static const StrategyRegistry built_in = builtin_strategies();
  return built_in.choose(Node::string(name), "base");
}

/// Those whose server and clients are of FedAvg's kind.
std::vector<std::string> federated_strategies() {
  std::vector<std::string> names;
  const StrategyRegistry all = builtin_strategies();
  for (const Description& description : all.descriptions()) {
    const Strategy& strategy = *built_in_strategy(description.name).maker;
    if ((strategy.as<SynchronousStrategy>() != nullptr ||
         strategy.as<AsynchronousStrategy>() != nullptr) &&
        !strategy.arrange_servers && strategy.is_like_fedavg())
      names.push_back(description.name);
  }
  return names;
}

/// The built-in strategy that has the parts which the Python classes leave open.
std::pair<Strategy, Schema> base_of(nb::handle declared) {
  const auto name = member<std::optional<std::string>>(declared, "base");
  if (!name) return {{.uses_epochs = true}, {}};
  const Chosen<Strategy> base = built_in_strategy(*name);
  return {*base.maker, base.description->parameters};
}

void refuse_aggregators(Strategy& strategy) {
  strategy.check = [others = strategy.check](const Settings& settings, const StrategyScope& scope) {
    if (!settings.node("aggregator").find("name")->is("mean"))
      settings.fail("aggregator", "would have no effect, since this server aggregates by itself");
    if (others) others(settings, scope);
  };
}

/// The base's parameters that belong to the parts which the classes replace, and that those do not
/// declare.
Schema unread_parameters(nb::handle declared) {
  auto [base, parameters] = base_of(declared);
  std::set<std::string> roles;
  for (const nb::handle part : declared.attr("parts"))
    roles.insert(member<std::string>(part, "role"));
  const Schema own = description_of(declared).parameters;
  const Schema common = SynchronousServer::parameters();
  std::erase_if(parameters, [&](const Parameter& parameter) {
    const std::string& name = parameter.name;
    if (std::ranges::count(own, name, &Parameter::name) > 0) return true;
    if (std::ranges::count(base.sharing.client_parameters, name) > 0)
      return !roles.contains("Client");
    return !roles.contains("SynchronousServer") || name == "head" ||
           std::ranges::count(common, name, &Parameter::name) > 0;
  });
  return parameters;
}

/// An unread parameter that is unset by default is dropped. With any other, the base would silently
/// not be itself.
std::string fault_of_base(nb::handle declared) {
  for (const Parameter& parameter : unread_parameters(declared)) {
    if (parameter.fallback.empty()) continue;
    return text(
        "{0} replaces a part of its base {1}, so nothing would read {2}. Leave out base, or "
        "declare {2} in your class and use it",
        member<std::string>(declared, "name"), member<std::string>(declared, "base"),
        parameter.name);
  }
  return "";
}

void make_eager(Strategy& strategy) {
  strategy.is_eager = true;
  strategy.may_keep_optimizer = false;
  // Its time is known only once it has run.
  strategy.reads_values = [](const Settings&) { return true; };
  strategy.exposes_examples = [](const Settings&) {
    return "its fit is a loop in Python, whose gradients Starling cannot clip";
  };
}

void keep_models_at_home(Strategy& strategy) {
  strategy.kind = SynchronousStrategy{.sends_model = false, .takes_any_architecture = true};
  strategy.is_evaluated = true;
  strategy.takes_only_the_mean = false;
}

void add_strategy(Catalog& catalog, nb::handle declared) {
  auto [strategy, parameters] = base_of(declared);
  for (const Parameter& unread : unread_parameters(declared))
    std::erase_if(parameters,
                  [&](const Parameter& parameter) { return parameter.name == unread.name; });
  for (const nb::handle part : declared.attr("parts")) {
    const PythonClass python{member<std::string>(part, "role"), share(part.attr("make")),
                             member<std::set<std::string>>(part, "overrides")};
    if (python.role == "Client") {
      for (const nb::handle parameter : part.attr("parameters"))
        strategy.sharing.client_parameters.push_back(member<std::string>(parameter, "name"));
      if (member<bool>(part, "is_eager")) make_eager(strategy);
    } else {
      strategy.sharing.server_name = member<std::string>(declared, "name");
    }
    if (python.role == "Server") {
      strategy.is_evaluated = false;
      strategy.takes_only_the_mean = false;
      if (!strategy.make_device) strategy.make_device = make<FederatedClient>();
    } else if (python.role == "SynchronousServer") {
      parameters = parameters + SynchronousServer::parameters();
      if (python.overrides.contains("aggregate")) {
        refuse_aggregators(strategy);
        strategy.takes_only_the_mean = false;
      }
    }
    give_role(strategy, python);
  }
  if (!member<bool>(declared, "sends_model")) keep_models_at_home(strategy);
  strategy.sharing.takes_any_server =
      strategy.sharing.server_name.empty() && declared.attr("base").equal(nb::str("fedavg"));
  strategy.is_evaluated =
      member<std::optional<bool>>(declared, "evaluated").value_or(strategy.is_evaluated);
  const auto patterns = member<std::vector<std::string>>(declared, "private");
  if (!patterns.empty()) {
    strategy.private_parameters = [patterns](const Settings& /*settings*/, const Layout& layout) {
      return ParameterSet::named(layout, patterns);
    };
  }
  Description description = description_of(declared);
  description.parameters = parameters + description.parameters;
  catalog.strategies.add(std::move(description), std::move(strategy));
  note_code(catalog, declared);
}

void add_aggregator(Catalog& catalog, nb::handle declared) {
  const Description description = description_of(declared);
  const SharedObject with_settings = share(declared.attr("with_settings"));
  catalog.aggregators.add(
      description, [with_settings, schema = description.parameters](const Settings& settings) {
        const InterpreterLock lock;
        nb::dict values;
        for (const Parameter& parameter : schema) {
          const bool is_text = parameter.type == Type::kText || parameter.type == Type::kFlag;
          values[parameter.name.c_str()] = is_text ? nb::cast(settings.text(parameter.name))
                                                   : nb::cast(settings.number(parameter.name));
        }
        return aggregation_by(share((*with_settings)(values)));
      });
  note_code(catalog, declared);
}

}  // namespace

void note_code(Catalog& catalog, nb::handle declared) {
  const auto name = member<std::string>(declared, "name");
  const nb::object fingerprint = declared.attr("fingerprint")();
  catalog.loaded_plugins.push_back({"the Python code of " + name,
                                    member<std::string>(fingerprint, "digest"),
                                    {slug(name)},
                                    member<std::string>(fingerprint, "unseen_input")});
}

void bind_strategies(nb::module_& module, nb::class_<Catalog>& catalog) {
  module.def("federated_strategies", federated_strategies);
  module.def("fault_of_base", fault_of_base);
  catalog.def("add_strategy", add_strategy).def("add_aggregator", add_aggregator);
}

}  // namespace starling::python
