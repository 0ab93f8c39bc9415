#include "experiments/import/swarm_config.h"

#include <algorithm>
#include <cmath>
#include "experiments/config/yaml_reader.h"
#include "models/training/training.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

bool is_among(const std::string& name, const std::set<std::string>& names) {
  return names.contains(name);
}

bool is_trace_family(const std::string& name) {
  return is_among(name, {"baseline", "dropout", "quantize", "DROppCL", "DROppCL test"});
}

/// The original has these in its code.
double fixed_l2(const std::string& name) {
  if (is_among(name, {"gradient replay", "mixed dropout", "mixed dropout 2", "mixed scaled dropout",
                      "mixed multiopt dropout", "dyn mixed dropout"}))
    return 0;
  const bool is_light = name.starts_with("c_") || is_trace_family(name) ||
                        is_among(name, {"momentum dropout", "auto m. dropout", "dropout only",
                                        "no dropout nor Q.", "Q. grad & params"});
  return is_light ? 0.001 : 0.01;
}

std::string strategy_yaml(SwarmSource& source, const Description& strategy, const Node& variant,
                          const SwarmSetting& setting) {
  const std::string& name = strategy.name;
  std::vector<std::string> pairs{"name: " + to_flow_yaml(Node::string(name))};
  const auto has = [&](const char* key) {
    return std::ranges::count(strategy.parameters, key, &Parameter::name) > 0;
  };
  const auto given = [&](const std::string& key) {
    return variant.find(key) != nullptr ? source.number(key, &variant)
                                        : source.number("hyperparams/" + key);
  };
  const auto carry = [&](const char* key, const std::string& original,
                         const std::function<double(double)>& convert = std::identity()) {
    const std::optional<double> value = has(key) ? given(original) : std::nullopt;
    if (value) pairs.push_back(text("{}: {}", key, convert(*value)));
  };
  if (has("exchanges")) pairs.push_back(text("exchanges: {}", setting.exchanges));
  carry("threshold",
        name == "opportunistic (low thres.)" ? "low-similarity-threshold" : "similarity-threshold");
  carry("apply_rate", "apply-rate", [&](double rate) {
    return rate * (name == "opportunistic-weighted"
                       ? given("opportunistic-weighted-apply-rate").value_or(1)
                       : 1);
  });
  carry("decay", "decay");
  const auto as_size = [&](double size) {
    return std::clamp(size, 1.0, 1.0 * setting.largest_size);
  };
  carry("min_size", "downto", as_size);
  carry("sub_size", "downto", [](double size) { return std::max(size, 1.0); });
  carry("lowest_size", "hetero-lower-bound", as_size);
  carry("bits", name == "Q. Net" && variant.find("model-bits") != nullptr ? "model-bits" : "bits",
        bits_of_exponent);
  carry("min_bits", is_trace_family(name) ? "minimum-bits-to" : "bits", [&](double exponent) {
    return bits_of_exponent(exponent + (is_trace_family(name) ? 1 : 0));
  });
  if (const std::optional<double> period = has("period") ? given("time-per-round") : std::nullopt)
    pairs.push_back(text("period: {}s", *period));
  return "{" + joined(pairs) + "}";
}

std::string train_yaml(SwarmSource& source, const std::string& name, const Node& variant,
                       const SwarmSetting& setting) {
  const Node* chosen = source.take("optimizer", &variant);
  std::string optimizer = is_trace_family(name) ? "adam" : "sgd";
  if (chosen != nullptr) optimizer = lower_case(chosen->text);
  std::optional<double> lr = source.number("optimizer-params/learning_rate", &variant);
  if (!lr && optimizer != "sgd") lr = source.number("hyperparams/optimizer-params/learning_rate");
  if (!lr) lr = source.number("hyperparams/orig-lr");
  if (!lr)
    throw InputError({source.root().where.source}, "this swarm config lacks hyperparams/orig-lr");

  std::string batch = "full";
  if (name == "gradient replay") {
    batch = std::to_string(source.count("hyperparams/batch-size"));
    source.note(source.require("hyperparams/batch-size"),
                "gradient replay takes one minibatch for each exchange here, with cross-entropy");
  } else if (optimizer == "sgd") {
    *lr *= setting.examples;
    source.note(source.root(),
                text("SGD's rate is multiplied by the {} examples of a device, since the original "
                     "sums its loss. Lower train.lr if a run diverges",
                     setting.examples));
  }
  return text("{{optimizer: {}, lr: {:.10g}, l2: {}, batch_size: {}}}",
              to_flow_yaml(Node::string(optimizer)), *lr, fixed_l2(name), batch);
}

std::string entry_yaml(SwarmSource& source, const Description& strategy, const Node& variant,
                       const SwarmSetting& setting) {
  std::string entry =
      text("strategy: {}, train: {}", strategy_yaml(source, strategy, variant, setting),
           train_yaml(source, strategy.name, variant, setting));
  if (const Node* size = setting.is_controlled ? source.take("model-size", &variant) : nullptr)
    entry += text(", devices.0.size: {}", source.size(*size, setting.largest_size));
  if (const std::optional<double> rounds =
          strategy.name == "federated" ? source.number("hyperparams/num-rounds") : std::nullopt)
    entry += text(", stop.rounds: {}", *rounds);
  return "{" + entry + "}";
}

/// The entry is kept all the same, so that the user can correct it in the YAML.
void note_what_will_fail(SwarmSource& source, const Catalog& catalog, const Node& entry) {
  try {
    catalog.strategies.choose(*entry.find("strategy"), "strategy");
    Settings train(*entry.find("train"), train_schema(), "train");
    read_train(train, catalog.optimizers, catalog.schedules, catalog.losses);
  } catch (const InputError& error) {
    source.note(Node(), text("{}. It cannot run until that is changed", error.what()));
  }
}

bool is_switched_on(const Node& switched) {
  return checked({.type = Type::kFlag}, switched, "strategies/" + switched.key).is("true");
}

/// Visits each variant of each known strategy that is on, and names the strategy in any error.
void for_each_variant(SwarmSource& source, const Catalog& catalog,
                      const std::function<void(const Description&, const Node&)>& visit) {
  const Node* all_variants = source.peek("strategy-variants");
  const Node no_variants = Node::list({Node::map()});
  for (const Node& switched : source.require("strategies").items) {
    const Node* variants = all_variants != nullptr ? all_variants->find(switched.key) : nullptr;
    const Description* strategy = catalog.strategies.find(switched.key);
    if (is_switched_on(switched) && strategy == nullptr)
      source.note(switched, text("the strategy {} was left out: Starling has none of that name. "
                                 "For a lower threshold, give a strategy 'threshold'",
                                 quote(switched.key)));
    if (!is_switched_on(switched) || strategy == nullptr) {
      if (variants != nullptr) source.take(switched.key, all_variants);
      continue;
    }
    try {
      if (variants != nullptr &&
          !(variants->is_list() && std::ranges::all_of(variants->items, &Node::is_map)))
        throw InputError(variants->where, "its variants must be a list of objects");
      if (variants != nullptr && variants->items.empty())
        source.note(*variants, text("the strategy {} was left out: its list of variants is empty",
                                    quote(switched.key)));
      for (const Node& variant : (variants != nullptr ? *variants : no_variants).items)
        visit(*strategy, variant);
    } catch (const InputError& error) {
      throw InputError(text("{}\n  in the strategy {}", error.what(), quote(switched.key)));
    }
  }
}

}  // namespace

double bits_of_exponent(double exponent) { return std::min(std::exp2(exponent), 64.0); }

int largest_variant_size(SwarmSource source, const Catalog& catalog) {
  int largest = 0;
  for_each_variant(source, catalog, [&](const Description& /*strategy*/, const Node& variant) {
    if (const Node* size = variant.find("model-size"))
      largest = std::max(largest, source.size(*size));
  });
  return largest;
}

std::vector<Node> import_strategies(SwarmSource& source, const Catalog& catalog,
                                    const SwarmSetting& setting) {
  std::vector<Node> entries;
  std::set<std::string> seen;
  for_each_variant(source, catalog, [&](const Description& strategy, const Node& variant) {
    const std::string entry = entry_yaml(source, strategy, variant, setting);
    if (!seen.insert(entry).second) return;
    entries.push_back(parse_yaml(entry, {text("{}, strategy {}, once converted",
                                              source.root().where.source, quote(strategy.name))}));
    note_what_will_fail(source, catalog, entries.back());
  });
  if (entries.empty())
    throw InputError(source.require("strategies").where,
                     "no strategy that Starling knows is switched on");
  return entries;
}

}  // namespace starling
