#include "experiments/import/swarm_strategies.h"

#include <algorithm>
#include <cmath>
#include "sim/text/strings.h"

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
  carry("min_size", "downto");
  carry("sub_size", "downto");
  carry("lowest_size", "hetero-lower-bound");
  carry("bits", name == "Q. Net" && variant.find("model-bits") != nullptr ? "model-bits" : "bits",
        [](double exponent) { return std::exp2(exponent); });
  carry("min_bits", is_trace_family(name) ? "minimum-bits-to" : "bits",
        [&](double exponent) { return std::exp2(exponent + (is_trace_family(name) ? 1 : 0)); });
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

}  // namespace

std::vector<std::string> import_strategies(SwarmSource& source, const Catalog& catalog,
                                           const SwarmSetting& setting) {
  std::vector<std::string> entries;
  const Node* all_variants = source.peek("strategy-variants");
  const Node no_variants = Node::list({Node::map()});
  for (const Node& switched : source.require("strategies").items) {
    const Node* variants = all_variants != nullptr ? all_variants->find(switched.key) : nullptr;
    const Description* strategy = catalog.strategies.find(switched.key);
    const bool is_on =
        checked({.type = Type::kFlag}, switched, "strategies/" + switched.key).is("true");
    if (is_on && strategy == nullptr)
      source.note(switched, text("the strategy {} was left out: Starling has none of that name. "
                                 "For a lower threshold, give a strategy 'threshold'",
                                 quote(switched.key)));
    if (!is_on || strategy == nullptr) {
      if (variants != nullptr) source.take(switched.key, all_variants);
      continue;
    }
    for (const Node& variant : (variants != nullptr ? *variants : no_variants).items) {
      std::string entry =
          text("strategy: {}, train: {}", strategy_yaml(source, *strategy, variant, setting),
               train_yaml(source, strategy->name, variant, setting));
      if (const std::optional<double> size =
              setting.is_controlled ? source.number("model-size", &variant) : std::nullopt)
        entry += text(", devices.0.size: {}", *size);
      if (const std::optional<double> rounds = strategy->name == "federated"
                                                   ? source.number("hyperparams/num-rounds")
                                                   : std::nullopt)
        entry += text(", stop.rounds: {}", *rounds);
      if (std::ranges::count(entries, "{" + entry + "}") == 0) entries.push_back("{" + entry + "}");
    }
  }
  if (entries.empty())
    throw InputError(source.require("strategies").where,
                     "no strategy that Starling knows is switched on");
  return entries;
}

}  // namespace starling
