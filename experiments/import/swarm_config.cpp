#include "experiments/import/swarm_config.h"

#include <filesystem>
#include "experiments/config/yaml_reader.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Writes the converted config as YAML, section by section.
class SwarmImporter {
 public:
  explicit SwarmImporter(const Node& original) : source_(original) {}

  Imported convert(const Catalog& catalog) {
    setting_.is_controlled = source_.peek("intervals") != nullptr;
    add_model_and_data(catalog);
    if (setting_.is_controlled) {
      add_sequence();
    } else {
      add_swarm();
    }
    add_evaluation();
    Node config = parse_yaml(yaml_, {source_.root().where.source + ", once converted"});
    const Location where = config.where;
    config.set("sweep", Node::map(where))
        .set("together", Node::list(import_strategies(source_, catalog, setting_), where));
    return {std::move(config), source_.all_notes()};
  }

 private:
  static constexpr int kSizesOf2nn = 10;

  void add(const char* key, const std::string& value) { yaml_ += text("{}: {}\n", key, value); }

  int largest_size_in_use(const Catalog& catalog) {
    if (setting_.is_controlled) return largest_variant_size(source_, catalog);
    const Node* sizes = source_.peek("enc-exp-config/client-sizes/model-sizes");
    int largest = 0;
    for (const Node& size : sizes != nullptr ? sizes->items : std::vector<Node>())
      largest = std::max(largest, source_.size(size));
    return largest;
  }

  /// Its name and keys. The original's 2nn has any size, so a wider one is written out as layers.
  std::string choose_model(const Node& data, const Catalog& catalog) {
    if (data.is("opportunity-uci")) return "deepconvlstm";
    if (!data.is("mnist") && !data.is("fashion-mnist")) {
      setting_.largest_size = 3;
      return "cnn";
    }
    setting_.largest_size = std::max(largest_size_in_use(catalog), kSizesOf2nn);
    if (setting_.largest_size == kSizesOf2nn) return "2nn";
    return text("layers, sizes: {0}, layers: [{{dense: {1}}}, relu, {{dense: {1}}}, relu]",
                setting_.largest_size, 20 * setting_.largest_size);
  }

  std::string sizes_yaml(const std::string& path) {
    const Node& given = source_.require(path);
    if (!given.is_list()) throw InputError(given.where, path + " must be a list");
    std::vector<std::string> sizes;
    for (const Node& size : given.items)
      sizes.push_back(std::to_string(source_.size(size, setting_.largest_size)));
    return "[" + joined(sizes) + "]";
  }

  void add_model_and_data(const Catalog& catalog) {
    add("name",
        to_flow_yaml(Node::string(std::filesystem::path(source_.root().where.source).stem())));
    Node data = source_.require("dataset");
    data.text = slug(data.text);
    std::string model = choose_model(data, catalog);
    if (data.is("opportunity-uci")) {
      add("data",
          "{format: csv, path: opportunity, label: 250, features: [2-114], missing: previous, "
          "window: 24, stride: 12, normalize: true}");
      source_.note(data,
                   "the pickled OPPORTUNITY data cannot be read; point data.path at a folder of "
                   "its .dat files, and check data.features");
    } else {
      add("data", "{name: " + (data.is("cifar") ? "cifar-10" : to_flow_yaml(data)) + "}");
    }
    if (source_.peek("pretrain-setup") != nullptr) {
      model += text(", pretrain: {{examples: {}, epochs: {}, lr: {}, batch_size: {}}}",
                    source_.flow("pretrain-setup/data-size"), source_.flow("pretrain-setup/epochs"),
                    source_.flow("pretrain-setup/learning-rate"),
                    source_.flow("pretrain-setup/batch-size"));
    }
    add("model", "{init: glorot, name: " + model + "}");
    if (const Node* weights = source_.take("pretrained-model")) {
      source_.note(*weights,
                   text("the pickled weights {} cannot be read, so the run {}. docs/importing.md "
                        "has the Python that makes them a file for model.init",
                        quote(weights->text),
                        source_.peek("pretrain-setup") != nullptr ? "pre-trains its own"
                                                                  : "starts from fresh ones"));
    }
  }

  void add_evaluation() {
    // The original's means count every device from the start.
    std::vector<std::string> pairs{"over: all"};
    if (setting_.is_controlled) pairs.emplace_back("every: 1min");
    const std::optional<double> inner = source_.number("hyperparams/test-data-per-label");
    const double per_label = source_.number("test-data-per-label").value_or(inner.value_or(0));
    if (per_label > 0) pairs.push_back(text("per_label: {}", per_label));  // Zero means all.
    source_.take("hyperparams/evaluation-metrics");  // All of them are always written.
    if (const Node* sets = source_.take("hyperparams/split-test-labels")) {
      Node groups = Node::map();
      for (const Node& labels : sets->items) groups.set(to_flow_yaml(labels), labels);
      pairs.push_back("groups: " + to_flow_yaml(groups));
    }
    add("evaluate", "{" + joined(pairs) + "}");
  }

  /// A peer's power, or the exponent of its bits, as `key` of its group.
  std::string peer_trait(const char* key, const std::string& trait, const std::string& listed) {
    const Node* law = source_.take("hyperparams/" + trait + "-distribution");
    if (law == nullptr) return "";
    std::vector<double> values;
    if (law->is("manual")) {
      for (const Node& value : source_.require(listed).items)
        values.push_back(read_number({.type = Type::kInteger}, value, listed));
    } else {
      if (!law->is("uniform"))
        source_.note(*law, text("the distribution {} became a uniform one; list the values in {}, "
                                "repeating the likelier",
                                quote(law->text), key));
      const int highest = std::min(source_.count("hyperparams/" + trait + "-upper-bound", 0), 255);
      for (int value = source_.count("hyperparams/" + trait + "-lower-bound", 0); value <= highest;
           ++value)
        values.push_back(value);
    }
    std::vector<std::string> words;
    for (const double value : values)
      words.push_back(text("{}", trait == "duration"
                                     ? bits_of_exponent(value)
                                     : std::min(value, 1.0 * setting_.largest_size)));
    return text(", {}: {{{}: [{}]}}", key, law->is("manual") ? "cycle" : "choice", joined(words));
  }

  void add_sequence() {
    const Node& lengths = source_.require("intervals");
    const Node& label_sets = source_.require("label-sets");
    if (lengths.items.size() != label_sets.items.size())
      throw InputError(lengths.where, "intervals and label-sets must be equally long");
    double peers = 0;
    std::vector<std::string> phases;
    for (const Node& length : lengths.items) {
      peers += read_number({.type = Type::kInteger, .range = kCount}, length, "intervals");
      phases.push_back(text("{{peers: {}, labels: {}}}", to_flow_yaml(length),
                            to_flow_yaml(label_sets.items[phases.size()])));
    }
    const double repeats = source_.number("repeat").value_or(1);
    const Node* same = source_.take("same-repeat");
    const bool meets_the_same =
        same != nullptr && checked({.type = Type::kFlag}, *same, "same-repeat").is("true");
    setting_.examples = source_.count("number-of-data-points");
    setting_.exchanges = std::max(setting_.examples / source_.count("hyperparams/batch-size"), 1);
    const std::string learner =
        text("{{count: 1, {}goal: {}, partition: {{kind: labels, labels: {}, examples: {}}}}}",
             setting_.largest_size > kSizesOf2nn ? text("size: {}, ", kSizesOf2nn) : "",
             source_.flow("goal-set"), source_.flow("local-set"), setting_.examples);
    const std::string partition = text(
        "{{kind: phases, phases: [{}], examples: {}, noise: {}, noise_labels: {}}}", joined(phases),
        setting_.examples, source_.number("noise-percentage").value_or(0) / 100,
        source_.number("noise-label-set-size").value_or(2));
    add("devices",
        text("[{}, {{count: {:.0f}, strategy: passive, partition: {}{}{}}}]", learner,
             peers * (meets_the_same ? 1 : repeats), partition,
             peer_trait("power", "hetero", "device-power-interval"),
             peer_trait("max_bits", "duration", "hyperparams/device-duration-interval")));
    add("contacts",
        text("{{kind: sequence, duration: 1min, repeat: {:.0f}}}", meets_the_same ? repeats : 1));
    add("network", "{precision: float64}");
  }

  /// The trace as CSV, if it is beside the config or where the original's driver would look.
  std::optional<std::string> find_trace(const Node& named) const {
    namespace fs = std::filesystem;
    const fs::path wanted = fs::path(named.text).replace_extension(".csv");
    const fs::path folder = fs::absolute(source_.root().where.source).parent_path();
    for (const fs::path& place :
         {folder / wanted, folder.parent_path() / wanted, folder / wanted.filename()}) {
      std::error_code unusable;
      if (fs::is_regular_file(place, unusable)) return place.lexically_normal();
    }
    return std::nullopt;
  }

  void add_contacts(int devices, const char* hold) {
    const Node& named = source_.require("enc-exp-config/encounter-data-file");
    const std::string rules = text("when_busy: skip, hold: {}", hold);
    if (const std::optional<std::string> path = find_trace(named)) {
      add("contacts", text("{{kind: trace, path: {}, merge: false, max_id: {}, {}}}",
                           to_flow_yaml(Node::string(*path)), devices - 1, rules));
      return;
    }
    const bool has_districts = source_.peek("district-9") != nullptr;
    add("contacts", text("{{kind: levy-walk, area: [500m, 500m], range: 15m, duration: 2h, {}{}}}",
                         has_districts ? "districts: 9, " : "", rules));
    const std::string remedy =
        named.text.ends_with(".csv")
            ? "Put it beside this config"
            : text(
                  "Convert it with: python -c \"import pandas; "
                  "pandas.read_pickle('{}').to_csv('{}')\"",
                  named.text, std::filesystem::path(named.text).replace_extension(".csv").string());
    source_.note(named, text("no CSV of the trace {} was found, so GENERATED CONTACTS STAND IN for "
                             "it. {}, and import again",
                             quote(named.text), remedy));
  }

  void add_swarm() {
    const int devices = source_.count("client-num");
    const bool has_sizes = source_.peek("enc-exp-config/client-sizes") != nullptr;
    const int labels =
        source_.peek("local-set-size") != nullptr ? source_.count("local-set-size") : 10;
    setting_.examples = static_cast<int>(
        std::min(1e9, 1.0 * labels * source_.count("local-data-size")));  // That is for each label.
    setting_.exchanges = static_cast<int>(
        std::min(1e9, source_
                          .number(has_sizes && source_.peek("enc-exp-config/max-rounds") == nullptr
                                      ? "hyperparams/max-iteration"
                                      : "enc-exp-config/max-rounds")
                          .value_or(1)));

    const Node* districts = source_.take("district-9");
    std::string group =
        text("count: {}, partition: {{kind: {}, labels: {}, examples: {}}}", devices,
             districts != nullptr ? "districts" : "labels",
             districts != nullptr ? to_flow_yaml(*districts) : std::to_string(labels),
             setting_.examples);
    if (const std::optional<double> goal = source_.number("goal-set-size"))
      group += text(", goal: {{own_plus: {}}}", std::max(*goal - labels, 0.0));
    if (has_sizes)
      group += text(", size: {{cycle: {}}}, power: {{cycle: {}}}",
                    sizes_yaml("enc-exp-config/client-sizes/model-sizes"),
                    sizes_yaml("enc-exp-config/client-sizes/device-powers"));
    group += text(", step_time: {}s", source_
                                          .number(has_sizes ? "hyperparams/computation-time"
                                                            : "enc-exp-config/train-time-per-step")
                                          .value_or(0));
    add("devices", "{" + group + "}");
    add_contacts(devices, has_sizes ? "contact" : "exchange");

    std::string network = "precision: float64";
    if (const std::optional<double> rate = source_.number("hyperparams/communication-rate"))
      network += text(", bandwidth: {:.0f}bps", *rate);
    if (const std::optional<double> time = source_.number("enc-exp-config/communication-time"))
      network += text(", latency: {}s", *time);
    add("network", "{" + network + "}");
  }

  SwarmSource source_;
  SwarmSetting setting_;
  std::string yaml_;
};

}  // namespace

bool is_swarm_config(const Node& config) {
  return config.find("strategies") != nullptr && config.find("hyperparams") != nullptr;
}

Imported import_swarm_config(const Node& original, const Catalog& catalog) {
  if (!is_swarm_config(original))
    throw InputError({original.where.source},
                     "this is not a swarm config, which has 'strategies' and 'hyperparams'");
  return SwarmImporter(original).convert(catalog);
}

}  // namespace starling
