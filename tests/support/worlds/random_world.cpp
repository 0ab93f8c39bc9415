#include "tests/support/worlds/random_world.h"

#include <algorithm>
#include <cstdlib>

#include "experiments/config/plan/plan.h"
#include "experiments/config/yaml_reader.h"
#include "sim/io/strings.h"
#include "tests/support/files/scratch.h"
#include "tests/support/worlds/catalog_draws.h"
#include "tests/support/worlds/extensions.h"

namespace starling {
namespace {

const Catalog& drawn_catalog() {
  static const Catalog catalog = extended_catalog();
  return catalog;
}

const Strategy& strategy_called(const std::string& name) {
  return *drawn_catalog().strategies.choose(Node::string(name), "").maker;
}

class WorldDraw {
 public:
  WorldDraw(int seed, int attempt)
      : catalog_(&drawn_catalog()), draws_(random_key(seed, "random world", attempt)) {
    const auto& strategies = catalog_->strategies.descriptions();
    const auto& codecs = catalog_->codecs.descriptions();
    entry_ = &strategies[seed % strategies.size()];
    const std::size_t turn =
        ((seed / strategies.size()) + (seed % strategies.size())) % (codecs.size() + 3);
    if (turn < codecs.size()) codec_ = &codecs[turn];
    // No world suits sign where only models are sent.
    const Strategy& strategy = strategy_called(entry_->name);
    if (codec_ != nullptr && codec_->name == "sign" && strategy.sends_models() &&
        strategy.as<DelegatingStrategy>() == nullptr)
      codec_ = nullptr;
    // Nor does a codec for changes where models go both ways.
    if (codec_ != nullptr && strategy.has(&DelegatingStrategy::gets_models_back) &&
        (codec_->name == "sign" || codec_->name.ends_with("-k")))
      codec_ = nullptr;
    world_ = {{{"seed", std::to_string(seed)}}, entry_->name, strategy};
  }

  RandomWorld any(bool for_dry_run) {
    add_problem(for_dry_run);
    add_strategy();
    add_codec(draws_.pick({"uplink", "uplink", "downlink"}));
    add_devices();
    add_network();
    add_protection();
    const bool needs_districts = world_.keys["data"].find("districts") != std::string::npos;
    set("contacts", needs_districts
                        ? CatalogDraws::as_map(draws_.keys(catalog_->contacts,
                                                           *catalog_->contacts.find("levy-walk")))
                        : draws_.any(catalog_->contacts));
    if (draws_.one_in(3)) set("availability", draws_.any(catalog_->availability));
    if (draws_.one_in(5)) {
      set("faults",
          text("{{share: 0.2, kind: {}}}",
               draws_.pick({"flip-labels", "flip-signs, scale: 0.5", "noise, scale: 0.5"})));
    }
    if (world_.strategy.make_server) set("server.reach", "always");
    // Without a time, the run must notice by itself that its devices are gone.
    const bool has_no_time = draws_.one_in(3);
    if (!has_no_time) set("stop.time", "30s");
    set("stop.rounds", "6");
    set("evaluate.every", "20s");
    set("evaluate.over", draws_.pick({"joined", "joined", "online", "all"}));
    if (draws_.one_in(5)) set("evaluate.examples", "9");
    set("output", "{transfers: true, contacts: true, models: true}");
    set("runtime.batch", draws_.pick({"false", "false", "true"}));
    set("runtime.kernels", draws_.pick({"tuned", "library"}));
    set("runtime.dtype", draws_.pick({"float32", "float64"}));
    add_uncertainty_and_radio();
    add_ordinary_training();
    return world_;
  }

  RandomWorld convex() {
    const Strategy& strategy = world_.strategy;
    // Without a correction, devices agree on the optimum only if they hold the same examples.
    const bool corrects_drift = entry_->name == "scaffold";
    set("data", text("{{name: synthetic, features: 2, classes: 3, examples: 12, test_examples: 3, "
                     "partition: {}}}",
                     corrects_drift ? "{kind: dirichlet, min_examples: 1}"
                                    : "{kind: labels, examples: 12}"));
    if (strategy.is_personal) world_.keys["data"].insert(1, "local_test: 0.25, ");
    set("model", "logistic");
    set("train.lr", "0.1");
    set("train.l2", "1");
    set("train.batch_size", "full");
    set("train.epochs", draws_.pick({"1", "3"}));
    set("strategy.name", '"' + entry_->name + '"');
    if (takes("aggregator")) set("strategy.aggregator", draws_.any(catalog_->aggregators));
    if (takes("over_selection") && draws_.one_in(2)) {
      set("strategy.clients_per_round", "2");
      set("strategy.over_selection", draws_.pick({"0", "0.5"}));
    }
    for (const char* key : {"updates", "buffer"}) {
      if (takes(key)) set(text("strategy.{}", key), "2");
    }
    // A codec's error vanishes with what it carries, so it may carry changes but not weights.
    if (strategy.make_server || strategy.has(&GraphStrategy::has_own_feedback)) add_codec("uplink");
    if (strategy.as<DelegatingStrategy>() != nullptr) add_codec("downlink");
    if (strategy.has(&GraphStrategy::has_own_feedback) && codec_ == nullptr)
      set("strategy.uplink", "float64");
    // Over-selection would never hear from a client that is always the slowest.
    set("devices",
        text("{{count: 4, step_time: {}{}}}", corrects_drift ? "50ms" : "{uniform: [50ms, 100ms]}",
             is_mobile() ? ", strategy: {cycle: [fl-server, fl-client]}" : ""));
    set("contacts", strategy.pace() == Pace::kContacts && !strategy.make_server
                        ? "{kind: random-pairs, every: 1s}"
                        : draws_.pick({"ring", "complete", "star"}));
    set("network",
        text("{{precision: float64, latency: 1ms, loss: {}}}", draws_.pick({"0", "0.1"})));
    if (draws_.one_in(3)) {
      set("availability", text("{{kind: on-off, mean_on: 9s, mean_off: 2s, crash: {}}}",
                               strategy.make_server ? 0.5 : 0));
    }
    set("stop", strategy.pace() == Pace::kContacts && !strategy.make_server ? "{time: 400s}"
                                                                            : "{rounds: 400}");
    set("output", "{models: true}");
    set("runtime", "{dtype: float64}");
    return world_;
  }

 private:
  void set(const std::string& key, const std::string& value) { world_.keys[key] = value; }
  bool takes(const std::string& key) const {
    return std::ranges::count(entry_->parameters, key, &Parameter::name) > 0;
  }
  bool is_mobile() const { return entry_->name.starts_with("fl-"); }

  void add_problem(bool for_dry_run) {
    std::string model = "layers";
    if (draws_.one_in(3)) {
      model = for_dry_run ? draws_.entry(catalog_->models, {"char-lstm"}).name
                          : draws_.pick({"logistic", "2nn"});
    }
    const bool is_small = model == "layers" || model == "logistic" || model == "2nn";
    set("model",
        CatalogDraws::as_map(draws_.keys(catalog_->models, *catalog_->models.find(model))));
    set("data", text("{{name: synthetic, features: {}, classes: 3, examples: 48, test_examples: "
                     "12, partition: {}}}",
                     is_small ? "[1, 3, 3]" : "[1, 20, 20]",
                     draws_.any(catalog_->partitions, {"natural"})));
    if (draws_.one_in(5)) world_.keys["data"].insert(1, "augment: {crop: 1, flip: true}, ");
    if (is_small && draws_.one_in(4)) add_other_task();
    if (takes("factor_a"))
      set("model", "{name: \"layers\", layers: [{dense: 2}, {dense: 4}, relu]}");
    if (is_small && draws_.one_in(6))
      world_.keys["model"].insert(1, draws_.pick({"freeze: [0.*], ", "freeze: ['*bias*'], "}));
    const std::string optimizer =
        draws_.one_in(2) ? "sgd" : draws_.entry(catalog_->optimizers).name;
    world_.is_smooth = optimizer == "sgd";
    set("train.optimizer", CatalogDraws::as_map(draws_.keys(
                               catalog_->optimizers, *catalog_->optimizers.find(optimizer))));
    if (optimizer == "sgd" && draws_.one_in(3)) set("train.momentum", "0.5");
    if (draws_.one_in(3)) set("train.schedule", draws_.any(catalog_->schedules));
    if (draws_.one_in(4)) set("train.clip_norm", "1");
    set("train.lr", "0.01");
    set("train.l2", "0.01");
    set("train.batch_size", draws_.pick({"3", "full"}));
    if (draws_.one_in(5)) {
      set("train.steps", "3");
    } else {
      set("train.epochs", draws_.pick({"1", "2"}));
    }
    if (draws_.one_in(4) || world_.strategy.is_personal)
      world_.keys["data"].insert(1, "local_test: 0.3, ");
  }

  void add_other_task() {
    const std::string task = draws_.pick({"regression", "multi-label", "next-token"});
    const std::string partition = draws_.any(catalog_->partitions, {"natural"});
    set("task", task);
    if (task != "next-token") {
      set("data",
          text("{{format: csv, path: \"{}\", label: [wet, warm], shape: [1, 3, 3], partition: {}}}",
               source_path("tests/data/weather.csv"), partition));
      return;
    }
    set("data",
        text("{{format: text, path: \"{}\", window: 3, stride: 200, tokens: bytes, partition: {}}}",
             source_path("LICENSE"), partition));
    set("model", "{name: \"char-lstm\", embedding: 2, units: 2, layers: 1}");
  }

  void add_strategy() {
    for (const auto& [key, value] : draws_.keys(catalog_->strategies, *entry_))
      set("strategy." + key, value);
    // Clients choose a cluster by losses, which may tie, and an SVD may choose either sign.
    if (takes("clusters") || takes("ranks")) world_.is_smooth = false;
    if (takes("aggregator") && draws_.one_in(2)) {
      set("strategy.aggregator", draws_.any(catalog_->aggregators));
      if (world_.keys["strategy.aggregator"].find("krum") != std::string::npos)
        world_.is_smooth = false;
    }
    if (takes("selection") && draws_.one_in(2)) {
      set("strategy.selection", draws_.any(catalog_->selectors));
      // These two rank clients by losses, which may tie but for rounding.
      const std::string& selection = world_.keys["strategy.selection"];
      if (selection.find("oort") != std::string::npos ||
          selection.find("power") != std::string::npos)
        world_.is_smooth = false;
    }
  }

  /// Most other draws rule these out, so they are tried often.
  void add_protection() {
    if (takes("secure_aggregation") && draws_.one_in(2))
      set("strategy.secure_aggregation", draws_.pick({"true", "{neighbours: 2, threshold: 2}"}));
    const bool is_for_clients = world_.strategy.takes_only_the_mean && draws_.one_in(2);
    if (!is_for_clients && !draws_.one_in(3)) return;
    set("privacy",
        text("{{level: {}, clip: 0.5, {}, accountant: {}}}", is_for_clients ? "client" : "example",
             draws_.pick({"noise: 1.5", "noise: 1.5", "epsilon: 2"}), draws_.pick({"pld", "rdp"})));
  }

  void add_codec(const std::string& direction) {
    if (codec_ == nullptr) return;
    set("strategy." + direction, CatalogDraws::as_map(draws_.keys(catalog_->codecs, *codec_)));
    world_.is_smooth = world_.is_smooth && codec_->name == "float64";
  }

  std::string companion() {
    if (is_mobile()) return entry_->name == "fl-client" ? "fl-server" : "fl-client";
    if (world_.strategy.make_server && draws_.one_in(2)) return draws_.pick({"fedprox", "drift"});
    while (true) {
      const Description& other = draws_.entry(catalog_->strategies);
      const Strategy& strategy = strategy_called(other.name);
      if (strategy.pace() == Pace::kContacts && !strategy.make_server)
        return CatalogDraws::as_map(draws_.keys(catalog_->strategies, other));
    }
  }

  void add_devices() {
    const bool has_sizes = world_.keys["model"].find("sizes") != std::string::npos ||
                           world_.keys["model"].find("2nn") != std::string::npos;
    const std::string battery = draws_.one_in(4) ? "{uniform: [1J, 9J]}" : "unlimited";
    const auto group = [&](int count) {
      const std::string step_time = draws_.pick({"0", "300ms", "{uniform: [0, 1s]}"});
      CatalogDraws::Keys keys{
          {"count", std::to_string(count)},
          {"size", has_sizes ? draws_.pick({"2", "2", "{choice: [1, 2]}"}) : "1"},
          {"power", has_sizes ? "{uniform: [0, 3]}" : "1"},
          {"max_bits", draws_.pick({"64", "{choice: [8, 64]}"})},
          {"step_time", step_time},
          {"uplink", draws_.pick({"unlimited", "60kbps"})},
          {step_time == "0" ? "send_energy" : "compute_watts", step_time == "0" ? "1mJ" : "1W"},
          {"battery", battery}};
      if (draws_.one_in(5)) keys["goal"] = "{own_plus: 1}";
      return keys;
    };
    if (!is_mobile() && !draws_.one_in(4)) {
      set("devices", CatalogDraws::as_map(group(6)));
      return;
    }
    CatalogDraws::Keys others = group(2);
    others["strategy"] = companion();
    set("devices", text("[{}, {}]", CatalogDraws::as_map(group(4)), CatalogDraws::as_map(others)));
  }

  void add_network() {
    set("network.bandwidth", "100kbps");
    set("network.latency", draws_.pick({"0", "50ms"}));
    set("network.loss", draws_.pick({"0", "0.2"}));
    set("network.precision", draws_.pick({"float16", "float32", "float64"}));
    if (world_.strategy.arrange_servers && draws_.one_in(2)) {
      set("network.backhaul", "{bandwidth: 40kbps, latency: 200ms, loss: 0.1}");
      set("server.edge", "{uplink: 150kbps}");
    }
  }

  void add_uncertainty_and_radio() {
    std::string& contacts = world_.keys["contacts"];
    const auto is_of = [&](const char* kind) { return contacts.find(kind) != std::string::npos; };
    const bool has_places = is_of("levy-walk") || is_of("random-waypoint");
    if (!has_places && !is_of("random-pairs") && !is_of("sequence") && !is_of("trace")) return;
    if (!world_.strategy.make_server) {
      contacts.insert(1, text("duration_known: {}, ",
                              draws_.pick({"true", "false", "{history: 0}", "{error: 0.5}"})));
    }
    if (!draws_.one_in(2)) return;
    const Names& radios = catalog_->radios;
    CatalogDraws::Keys radio = draws_.keys(radios, draws_.entry(radios));
    for (const char* delay : {"discovery", "connection"})
      radio[delay] = draws_.pick({"0", "200ms"});
    if (draws_.one_in(2)) radio["modes"] = "[[300kbps, -55], [40kbps, -90]]";
    if (!has_places) radio["distance"] = "12m";
    set("network.radio", CatalogDraws::as_map(radio));
  }

  void add_ordinary_training() {
    std::string& data = world_.keys["data"];
    if (world_.strategy.needs_public_examples) data.insert(1, "public: 0.2, ");
    if (draws_.one_in(8)) data.insert(1, "validation: 0.1, ");
    if (draws_.one_in(6)) set("train.label_smoothing", "0.1");
    if (draws_.one_in(6)) set("train.class_weights", draws_.pick({"balanced", "[1, 2, 0.5]"}));
    if (draws_.one_in(6)) set("train.drop_last", "true");
    if (draws_.one_in(6)) set("train.keep_optimizer", "true");
    if (draws_.one_in(6)) set("train.lr", "{'*': 0.01, '*bias': 0.005}");
    std::string& devices = world_.keys["devices"];
    if (world_.strategy.has(&SynchronousStrategy::takes_any_architecture) &&
        !world_.keys.contains("task") && draws_.one_in(2)) {
      devices = text(
          "[{}, {{count: 2, step_time: 200ms, model: {{name: layers, layers: [{{dense: 3}}, tanh, "
          "{{dense: 6}}, relu]}}}}]",
          devices.starts_with('[') ? devices.substr(1, devices.size() - 2) : devices);
    }
  }

  const Catalog* catalog_;
  CatalogDraws draws_;
  const Description* entry_ = nullptr;
  const Description* codec_ = nullptr;
  RandomWorld world_;
};

void leave_out(RandomWorld& world, const std::string& key) {
  if (world.keys.erase(key) > 0 || !key.starts_with("contacts.")) return;
  std::string& contacts = world.keys["contacts"];
  if (const std::size_t at = contacts.find(key.substr(key.find('.') + 1) + ": ");
      at != std::string::npos) {
    const std::size_t end = contacts.find_first_of(",}", at);
    contacts.erase(at, end - at + (contacts[end] == ',' ? 1 : 0));
  }
}

RandomWorld first_accepted(int seed, const std::function<RandomWorld(WorldDraw)>& draw) {
  static Planner planner(drawn_catalog(), Planner::IfIdle::kSetAside);
  static Planner strict(drawn_catalog());
  std::string last;
  for (int attempt = 0; attempt < 5000; ++attempt) {
    RandomWorld world = draw({seed, attempt});
    try {
      // A draw may give keys that cannot act in its world.
      for (const auto& [key, refusal] :
           planner.plan(parse_yaml(world.yaml(), {"world.yaml"})).conditional_keys) {
        if (refusal) leave_out(world, key);
      }
      strict.plan(parse_yaml(world.yaml(), {"world.yaml"}));
      return world;
    } catch (const InputError& refusal) {
      last = world.yaml() + refusal.what();
    }
  }
  throw std::runtime_error("every draw was refused, the last of which is:\n" + last);
}

}  // namespace

std::string RandomWorld::yaml() const {
  std::map<std::string, CatalogDraws::Keys> sections;
  std::string lines;
  for (const auto& [key, value] : keys) {
    const std::vector<std::string> path = split(key, '.');
    if (path.size() == 1) lines += text("{}: {}\n", key, value);
    if (path.size() == 2) sections[path[0]][path[1]] = value;
  }
  for (const auto& [name, section] : sections)
    lines += text("{}: {}\n", name, CatalogDraws::as_map(section));
  return lines;
}

int strategies_drawn() {
  return static_cast<int>(drawn_catalog().strategies.descriptions().size());
}

RandomWorld random_world(int seed, bool for_dry_run) {
  return first_accepted(seed, [=](WorldDraw draw) { return draw.any(for_dry_run); });
}

std::optional<RandomWorld> convex_world(int seed) {
  const RandomWorld first = WorldDraw(seed, 0).convex();
  const std::vector<std::string> left_out{"passive", "DROppCL test", "Q. Net",
                                          "moon",    "fedlc",        "fedsam"};
  if (!first.strategy.is_like_fedavg() || first.strategy.sends_sub_models() ||
      first.strategy.private_parameters || std::ranges::count(left_out, first.strategy_name) > 0)
    return std::nullopt;
  return first_accepted(seed, [](WorldDraw draw) { return draw.convex(); });
}

std::vector<int> world_seeds(int usual, int part, int parts) {
  const char* asked = std::getenv("STARLING_WORLDS");  // NOLINT(concurrency-mt-unsafe)
  const std::vector<std::string> ends =
      split(asked != nullptr ? asked : std::to_string(usual), '-');
  const int first = ends.size() == 2 ? std::stoi(ends[0]) : 0;
  const int end = std::stoi(ends.back()) + (ends.size() == 2 ? 1 : 0);
  std::vector<int> seeds;
  for (int seed = first + part; seed < end; seed += parts) seeds.push_back(seed);
  return seeds;
}

}  // namespace starling
