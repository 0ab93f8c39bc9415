#include <gtest/gtest.h>

#include <set>

#include "experiments/config/schemas.h"
#include "experiments/config/sweep.h"
#include "experiments/config/yaml_reader.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/catalog_worlds.h"
#include "tests/support/worlds/random_world.h"

// A setting that is given either acts or is refused.

namespace starling::idle_settings_test {
namespace {

/// Values to try in place of `present`.
std::vector<std::string> other_values(const Parameter& parameter, const Node& present) {
  static const std::map<std::string, std::vector<std::string>> kWritten{
      {"uplink", {"{name: uniform, bits: 3}", "{name: uniform, bits: 5}", "9kbps"}},
      {"downlink", {"{name: uniform, bits: 3}", "{name: uniform, bits: 5}", "9kbps"}},
      {"aggregator", {"median", "krum"}},
      {"selection", {"by-examples", "power-of-choice", "uniform"}},
      {"secure_aggregation", {"true"}},
      {"head", {"[0.*]"}},
      {"grow_at", {"[1]"}},
      {"duration_known", {"false", "{error: 3}"}},
      {"groups", {"{some: [0]}"}},
      {"area", {"[20m, 20m]"}},
      {"speed", {"9m/s", "1kFLOP/s"}},
      {"min_bits", {"16"}},
      {"lowest_size", {"2", "3"}},
      {"in_time", {"0.01", "1"}},
      {"pacer_step", {"1"}},
      {"distance", {"1m", "300m"}},
      {"goal", {"own"}},
      {"modes", {"[[20kbps, -90]]"}},
      {"optimizer", {"sgd", "adam"}},
      {"schedule", {"constant", "{name: cosine, length: 2}"}}};
  if (kWritten.contains(parameter.name)) return kWritten.at(parameter.name);
  static const std::map<Type, std::vector<std::string>> kByType{
      {Type::kFlag, {"true", "false"}}, {Type::kTime, {"700ms", "9s"}},
      {Type::kRate, {"9kbps"}},         {Type::kDistance, {"4m", "30m"}},
      {Type::kSpeed, {"9m/s"}},         {Type::kEnergy, {"1mJ", "2J"}},
      {Type::kPower, {"3W"}},           {Type::kCompute, {"1kFLOP/s"}},
      {Type::kBytes, {"9B"}},           {Type::kInteger, {"1", "2", "5"}}};
  if (kByType.contains(parameter.type)) return kByType.at(parameter.type);
  if (parameter.type != Type::kNumber) return parameter.words;
  const auto usual = static_cast<double>(parse_number(present.text).value_or(0));
  return {text("{}", usual != 0 ? usual / 50 : 0.4), text("{}", usual != 0 ? usual * 4 : 1),
          "0.95"};
}

/// What else a key needs before it can act, where random worlds seldom draw that.
Assignments companions_of(const std::string& label) {
  const Assignments unequal{"devices={count: 6, step_time: {uniform: [100ms, 2s]}}"};
  const Assignments choosy =
      unequal + Assignments{"strategy.clients_per_round=2", "stop={rounds: 30}"};
  static const std::map<std::string, Assignments> kCompanions{
      {"partial_work", unequal + Assignments{"strategy.deadline=2s", "train.epochs=null",
                                             "train.steps=4", "train.batch_size=2"}},
      {"federated: partial_work", unequal + Assignments{"strategy.deadline=1s"}},
      {"passive: uplink", {"devices=[{count: 3}, {count: 3, strategy: gossip}]"}},
      {"local: uplink", {"devices=[{count: 3}, {count: 3, strategy: gossip}]"}},
      {"by-loss: secure_aggregation",
       {"strategy={name: by-loss}", "privacy=null", "availability=null"}},
      {"trimmed-mean: share",
       {"strategy={name: fedavg, aggregator: trimmed-mean}", "devices={count: 6}"}},
      {"adapts_every",
       {"contacts={kind: random-waypoint, area: [300m, 300m], range: 400m, speed: 900m/s}",
        "network={radio: {name: 802.11p, modes: [[9kbps, -99], [90kbps, -75]]}}",
        "stop={time: 20s}"}},
      {"alpha", choosy},
      {"in_time", choosy},
      {"pacer_window", choosy + Assignments{"strategy.selection.pacer_step=1"}},
      {"pacer_step", choosy + Assignments{"strategy.selection.pacer_window=1"}},
      {"min_bits", {"devices={count: 6, max_bits: 8}"}},
      {"lowest_size",
       {"devices={count: 6, size: 3, power: {cycle: [1, 1, 1, 1, 2, 3]}}",
        "contacts={kind: random-pairs, every: 1s}", "stop={time: 60s}"}},
      {"delta", {"strategy.variant=hessian-free"}},
      {"speed", {"devices={count: 6}"}}};
  const auto found = std::ranges::find_if(
      kCompanions, [&](const auto& entry) { return label.ends_with(" " + entry.first); });
  return found != kCompanions.end() ? found->second : Assignments();
}

/// Goes through random worlds, and strikes off each key whose value is seen to change a result, or
/// that is refused again and again and never accepted.
class KeySearch {
 public:
  KeySearch() {
    for (const auto& [path, names] : places_) {
      for (const Description& entry : names->descriptions())
        add(text("{} {}", names->kind(), entry.name), names->parameters_of(entry));
    }
    for (const auto& [path, schema] : sections_) add(path, schema);
  }

  const std::set<std::string>& unproven() const { return unproven_; }

  void try_in(RandomWorld world) {
    // A recurrent model is slow to train, and no key needs one.
    if (world.keys.at("model").find("char-lstm") != std::string::npos) return;
    // Accounting takes most of such a run's time.
    if (std::ranges::none_of(unproven_, [](const auto& key) { return key.starts_with("privacy"); }))
      world.keys.erase("privacy");
    Trial trial{Experiment(world.yaml())};
    const Node& resolved = trial.resolved;
    const auto try_keys = [&](const std::string& owner, const std::string& path,
                              const Schema& schema) {
      for (const Parameter& parameter : schema) {
        const std::string label = text("{}: {}", owner, parameter.name);
        if (!unproven_.contains(label)) continue;
        if (is_settled(label, trial, text("{}.{}", path, parameter.name), parameter))
          unproven_.erase(label);
      }
    };
    for (const auto& [path, names] : places_) {
      const Node* name = at(resolved, text("{}.{}", path, names->name_key()));
      if (name == nullptr) continue;
      const Description& entry = *names->find(name->text);
      try_keys(text("{} {}", names->kind(), entry.name), path, names->parameters_of(entry));
    }
    for (const auto& [path, schema] : sections_) try_keys(path, path, schema);
  }

 private:
  using Outcome = std::map<std::string, std::string>;

  struct Trial {
    Experiment experiment;
    Node resolved = experiment.plan().resolved;
    std::map<Assignments, Outcome> usual;  ///< By the companions.
  };

  void add(const std::string& owner, const Schema& schema) {
    // These name a file or say how to read it, or hold further keys, and have tests of their own.
    static const std::set<std::string> kLeftOut{
        "path",     "columns",    "exact_names", "format", "coordinates", "interval",
        "max_gap",  "max_speed",  "merge",       "labels", "phases",      "partition",
        "strategy", "train",      "backhaul",    "radio",  "edge",        "of",
        "encoding", "date_order", "files",       "match",  "names",       "layout"};
    for (const Parameter& parameter : schema) {
      if (!kLeftOut.contains(parameter.name))
        unproven_.insert(text("{}: {}", owner, parameter.name));
    }
    // Nothing is lost at 64 bits, and the worlds' models never come near these two goals.
    for (const char* label : {"codec float64: error_feedback", "stop: perplexity", "stop: r2"})
      unproven_.erase(label);
    unproven_.erase("kind of contacts trace: range");  // It is for files of movements.
    // In these two kinds, no contact of a device overlaps another or ends in the middle of one.
    for (const char* key : {"sequence: hold", "exponential: hold", "exponential: when_busy",
                            "exponential: duration_known"})
      unproven_.erase(text("kind of contacts {}", key));
    // It is not Starling's, but a key of the tests' own extension.
    std::erase_if(unproven_,
                  [](const std::string& label) { return label.ends_with("scale_sent"); });
    unproven_.erase("server: reach");  // Its one value only confirms an assumption.
  }

  static const Node* at(const Node& config, const std::string& path) {
    const Node* node = &config;
    for (const std::string& key : split(path, '.'))
      node = node != nullptr ? node->find(key) : nullptr;
    return node;
  }

  /// The files of its one run, by their names.
  static Outcome outcome_of(const Experiment& experiment, const Assignments& assignments) {
    Outcome outcome;
    for (const auto& [path, bytes] :
         experiment
             .run(assignments + Assignments{"runtime.batch=false", "output.final_state=false"})
             .numbers()) {
      if (path.starts_with("runs/")) outcome[path.substr(path.rfind('/'))] = bytes;
    }
    return outcome;
  }

  bool is_settled(const std::string& label, Trial& trial, const std::string& path,
                  const Parameter& parameter) {
    constexpr int kRefusalsThatSettle = 3;
    const Node* present = at(trial.resolved, path);
    const std::string parent = path.substr(0, path.rfind('.'));
    Assignments base;
    if (const Node* map = at(trial.resolved, parent))
      base.push_back(text("{}={}", parent, to_flow_yaml(*map)));
    Assignments companions = companions_of(label);
    if (!companions.empty() && !is_accepted(trial.experiment, base + companions))
      companions.clear();
    for (const std::string& value :
         other_values(parameter, present != nullptr ? *present : Node())) {
      const Assignments changed = base + companions + Assignments{text("{}={}", path, value)};
      const bool is_default = value == parameter.fallback && present == nullptr;
      if (is_default || (present != nullptr && present->is(value)) ||
          !is_accepted(trial.experiment, changed))
        continue;
      accepted_.insert(label);
      const Assignments usual = companions.empty() ? companions : base + companions;
      if (!trial.usual.contains(usual)) trial.usual[usual] = outcome_of(trial.experiment, usual);
      if (outcome_of(trial.experiment, changed) != trial.usual[usual]) return true;
    }
    return !accepted_.contains(label) && ++refusals_[label] == kRefusalsThatSettle;
  }

  Catalog catalog_ = extended_catalog();
  std::vector<std::pair<std::string, const Names*>> places_{
      {"strategy", &catalog_.strategies},
      {"strategy.uplink", &catalog_.codecs},
      {"strategy.downlink", &catalog_.codecs},
      {"strategy.aggregator", &catalog_.aggregators},
      {"strategy.selection", &catalog_.selectors},
      {"train.optimizer", &catalog_.optimizers},
      {"train.schedule", &catalog_.schedules},
      {"data.partition", &catalog_.partitions},
      {"contacts", &catalog_.contacts},
      {"availability", &catalog_.availability},
      {"network.radio", &catalog_.radios}};
  std::vector<std::pair<std::string, Schema>> sections_{{"train", train_schema()},
                                                        {"devices", device_group_schema(3)},
                                                        {"network", section_schema("network")},
                                                        {"server", section_schema("server")},
                                                        {"privacy", section_schema("privacy")},
                                                        {"faults", section_schema("faults")},
                                                        {"evaluate", section_schema("evaluate")},
                                                        {"stop", section_schema("stop")}};
  std::set<std::string> unproven_;
  std::set<std::string> accepted_;
  std::map<std::string, int> refusals_;
};

TEST(Keys, EachChangesTheResultsOfSomeWorld) {
  KeySearch search;
  for (int seed = 0; seed < 12 * strategies_drawn() && !search.unproven().empty(); ++seed)
    search.try_in(random_world(seed, /*for_dry_run=*/false));
  EXPECT_EQ(joined({search.unproven().begin(), search.unproven().end()}, "\n"), "");
}

TEST(Keys, AreRefusedWhereTheyCannotActUnlessAnotherRunOfTheSweepReadsThem) {
  struct Case {
    Assignments world;
    std::string key;
    std::string where_it_acts;
  };
  const Assignments timed{"strategy=gossip", "contacts=random-pairs", "stop.time=9s"};
  const Assignments federated{"strategy=fedavg", "stop.rounds=1"};
  const Assignments ring{"strategy=gossip", "contacts=ring", "stop.rounds=1"};
  const std::string timed_server = "{strategy: fedavg, server.reach: always}";
  for (const auto& [world, key, where_it_acts] : std::vector<Case>{
           {ring, "train.epochs=2", "{strategy: gossip-learning}"},
           {ring, "train.steps=2", "{strategy: gossip-learning}"},
           {federated + Assignments{"train.optimizer=adam"}, "train.momentum=0.5",
            "{train.optimizer: sgd}"},
           {timed, "evaluate.every_rounds=1", timed_server},
           {timed, "server.uplink=1Mbps", timed_server},
           {federated, "network.backhaul={latency: 1s}", "{strategy: hierarchical}"},
           {federated, "server.edge={uplink: 1Mbps}", "{strategy: hierarchical}"},
           {federated, "contacts=ring", "{strategy: gossip}"},
           {federated + Assignments{"devices.step_time=0"}, "evaluate.every=1s",
            "{devices.step_time: 1s}"},
           {federated + Assignments{"devices.step_time=0"}, "stop.time=1s",
            "{devices.step_time: 1s}"},
           {federated + Assignments{"strategy={name: local}"}, "strategy.uplink=float16",
            "{strategy.name: fedavg}"},
           {federated + Assignments{"strategy={name: fedavg}"}, "strategy.mu=1",
            "{strategy.name: fedprox}"},
           {timed + Assignments{"strategy=fedavg", "server.reach=always"},
            "network.radio={name: bluetooth-le, distance: 5m}", "{strategy: gossip}"}}) {
    SCOPED_TRACE(key);
    const Experiment experiment(kCommonWorld);
    const Assignments given = world + Assignments{key};
    const std::string name = key.substr(0, key.find('='));
    EXPECT_TRUE(refuses([&] { experiment.dry_run(given); }, {name.substr(name.rfind('.') + 1)}));
    // A key that is set on the command line would leave the sweep.
    const Experiment swept(to_yaml(Sweep(read_yaml_file(experiment.path()), given).config(0)) +
                           text("\nsweep: {{together: [{{seed: 1}}, {}]}}\n", where_it_acts));
    const Results shared = swept.dry_run();
    EXPECT_EQ(shared.table("summary").where("status", "ok").size(), 2);
    // What each run has stored runs alone.
    for (const auto& [path, bytes] : shared.files) {
      if (path.ends_with("/config.yaml")) Experiment(bytes).plan();
    }
  }
}

TEST(Keys, ThatWouldSeemToHaveActedAreRefusedOutright) {
  Experiment experiment(kCommonWorld);
  for (const auto& [keys, cause] : std::vector<std::pair<Assignments, std::string>>{
           {{"devices.step_time=0", "availability={kind: on-off, mean_on: 1s, mean_off: 1s}"},
            "nothing takes virtual time"},
           {{"devices.step_time=0", "strategy.deadline=1s"}, "nothing takes virtual time"},
           {{"devices.step_time=0", "network.latency=1s", "devices.compute_watts=1W"},
            "spends no energy"},
           {{"faults={kind: noise}"}, "faults.share is missing"},
           {{"strategy.over_selection=0.5"}, "every client"},
           {{"strategy=fl-client", "contacts=ring"}, "fl-server"}}) {
    EXPECT_TRUE(refuses(
        [&] { experiment.plan(Assignments{"strategy={name: fedavg}", "stop.rounds=1"} + keys); },
        {cause}))
        << keys.back();
  }
}

TEST(TrimmedMean, OfThreeIsTheirMedian) {
  Experiment experiment(kCommonWorld);
  const auto by = [&](const std::string& rule) {
    return experiment.trained("0", {"strategy={name: d-psgd, aggregator: " + rule + "}",
                                    "contacts=ring", "stop.rounds=3"});
  };
  EXPECT_EQ(by("trimmed-mean"), by("median"));
  EXPECT_NE(by("trimmed-mean"), by("{name: trimmed-mean, share: 0}"));
}

TEST(MomentumFill, KeepsAMomentOfItsOwnUnderPlainSgd) {
  Experiment experiment(kCommonWorld);
  const auto after = [&](const std::string& strategy, int exchanges) {
    return experiment.trained(
        "0", {text("strategy={{name: {}, exchanges: {}}}", strategy, exchanges), "contacts=ring",
              "devices={count: 2, power: 1}", "stop.rounds=1"});
  };
  // The moment starts at zero.
  EXPECT_EQ(after("momentum dropout", 1), after("mixed dropout", 1));
  const std::vector<double> start = after("DROppCL test", 1);
  const std::vector<double> first = after("mixed dropout", 1);
  const std::vector<double> zeros = after("mixed dropout", 2);
  const std::vector<double> filled = after("momentum dropout", 2);
  int gaps = 0;
  for (std::size_t i = 0; i < start.size(); ++i) {
    if (filled[i] == zeros[i]) continue;
    ++gaps;
    EXPECT_NEAR(filled[i] - first[i], 0.1 * (first[i] - start[i]), 1e-12);
  }
  EXPECT_GT(gaps, 0);
}

}  // namespace
}  // namespace starling::idle_settings_test
