#include <gtest/gtest.h>

#include <bitset>
#include <cmath>
#include <iostream>
#include <sstream>

#include "experiments/config/yaml_reader.h"
#include "experiments/memory/concurrent_ops.h"
#include "sim/base/memory_limit.h"
#include "sim/base/random.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"
#include "tests/support/files/process.h"
#include "tests/support/worlds/random_world.h"

namespace starling::memory_limit_test {
namespace {

constexpr double kMiB = 1 << 20;

/// A config for the real program, whose peak the kernel measures.
class Program {
 public:
  explicit Program(const std::string& yaml) { here_.write("config.yaml", yaml); }

  Finished run(const std::string& out, const std::vector<std::string>& options = {}) const {
    std::vector<std::string> words{"run", "config.yaml", "--quiet", "--no-report", "--out", out};
    words.insert(words.end(), options.begin(), options.end());
    return Process(here_.path(), starling_with(words)).wait();
  }

  /// Under `ulimit -d`, where allocations fail.
  Finished run_starved(int mebibytes, const std::string& assignment) const {
    return Process(here_.path(), {"sh", "-c", text("ulimit -d {}; exec \"$@\"", mebibytes * 1024),
                                  "sh", starling_with({}).front(), "run", "config.yaml", "--force",
                                  "--no-report", "--threads=2", "--set", assignment})
        .wait();
  }

  double estimate() const {
    const Finished checked = Process(here_.path(), starling_with({"check", "config.yaml"})).wait();
    return bytes_after("needing about ", checked.out + checked.err);
  }

  static double bytes_after(const std::string& words, const std::string& message) {
    if (message.find(words) == std::string::npos) throw std::runtime_error(message);
    std::istringstream rest(message.substr(message.find(words) + words.size()));
    double number = 0;
    std::string unit;
    rest >> number >> unit;
    return number * kMiB * (unit == "GiB" ? 1024 : 1);
  }

  bool gave_the_same(const std::string& one, const std::string& other) const {
    return Results::in_folder(here_.path(one)).numbers() ==
           Results::in_folder(here_.path(other)).numbers();
  }
  Results results(const std::string& out) const { return Results::in_folder(here_.path(out)); }
  bool has_written(const std::string& out) const {
    return std::filesystem::exists(here_.path(out));
  }

 private:
  Scratch here_;
};

std::string limit_of(double bytes) { return text("--set=runtime.memory_limit={:.0f}B", bytes); }

class MemoryLimit : public testing::Test {
 protected:
  void SetUp() override {
    // A sanitizer's own memory is most of the process, and a limit is not watched under one.
    const Finished symbols =
        Process(".", {"grep", "-qE", "__(a|t)san_init", starling_with({}).front()}).wait();
    if (symbols.status == 0) GTEST_SKIP() << "the program is built with a sanitizer";
  }
};

/// Its model takes 0.4 MiB.
const std::string kClients = R"(
data: {name: synthetic, features: 300, examples: 800, test_examples: 20}
model: 2nn
devices: {count: 400, step_time: 1s}
stop: {rounds: 1}
)";

TEST_F(MemoryLimit, ClientsThatFinishTogetherNeedNoMoreThanThoseThatDoNot) {
  const Program program(kClients + "strategy: fedavg");
  const double unequal =
      program.run("unequal", {"--threads=1", "--set=devices.step_time={uniform: [1s, 2s]}"})
          .peak_bytes;
  const Finished equal = program.run("equal", {"--threads=1"});
  EXPECT_EQ(equal.status, 0);
  EXPECT_LT(equal.peak_bytes, unequal + (20 * kMiB));
}

TEST_F(MemoryLimit, WhatCannotFitIsRefusedWithinTheLimit) {
  const Program program(kClients + "strategy: fedavg");
  for (const std::vector<std::string>& options : std::vector<std::vector<std::string>>{
           {"--set=strategy.aggregator=median"},
           {"--set=data.examples=400000"},
           {"--set=data={name: synthetic, features: 8, examples: 8000}", "--set=model=logistic",
            "--set=strategy.secure_aggregation=true", "--set=devices.count=4000"}}) {
    std::vector<std::string> limited = options;
    limited.push_back(limit_of(200 * kMiB));
    const Finished refused = program.run("out", limited);
    EXPECT_EQ(refused.status, 2) << options.front();
    EXPECT_TRUE(says(refused.err, {"the run needs", "runtime.memory_limit is 200"}));
    EXPECT_LT(refused.peak_bytes, 220 * kMiB) << options.front();
    EXPECT_FALSE(program.has_written("out"));
  }
}

/// A split run is not rehearsed, and the guess that remains misses the models of these edges.
TEST_F(MemoryLimit, ARunThatWasUnderestimatedSpillsOrStopsAndResumes) {
  const Program program(kClients + "strategy: {name: hierarchical, edges: 200, edge_rounds: 1}");
  const std::vector<std::string> split{"--split", "--threads=1",
                                       "--set=devices.step_time={uniform: [1s, 2s]}"};
  const auto run = [&](const std::string& out, std::vector<std::string> options) {
    options.insert(options.end(), split.begin(), split.end());
    return program.run(out, options);
  };
  ASSERT_GT(run("free", {}).peak_bytes, 230 * kMiB);

  const Finished stopped = run("out", {limit_of(200 * kMiB)});
  EXPECT_EQ(stopped.status, 1);
  EXPECT_TRUE(says(stopped.err, {"for want of memory", "runtime.memory_limit is 200", "--resume"}));
  EXPECT_LT(stopped.peak_bytes, 220 * kMiB);
  EXPECT_EQ(run("out", {"--resume", limit_of(900 * kMiB)}).status, 0);
  EXPECT_TRUE(says(program.results("out").file("manifest.json"), {"\"resumed\": true"}));
  EXPECT_TRUE(program.gave_the_same("out", "free"));

  const Finished spilled = run("spilled", {limit_of(200 * kMiB), "--set=runtime.spill=spill"});
  EXPECT_EQ(spilled.status, 0) << spilled.err;
  EXPECT_LT(spilled.peak_bytes, 220 * kMiB);
  EXPECT_TRUE(program.gave_the_same("spilled", "free"));
}

TEST_F(MemoryLimit, AFailedAllocationIsReportedInWords) {
  const Program program(kClients + "strategy: fedavg");
  // In loading the data, on a worker, and in the control plane.
  for (const char* too_large :
       {"data.examples=2000000",
        "model={name: layers, layers: [{dense: 20000}, relu, {dense: 9000}, relu]}",
        "sweep={data.features: [2], data.examples: [20000], model: [logistic], devices.count: "
        "[20000], strategy.secure_aggregation: [true]}"}) {
    const Finished failed = program.run_starved(400, too_large);
    EXPECT_TRUE(failed.status == 1 || failed.status == 2) << failed.status << too_large;
    EXPECT_TRUE(says(failed.err, {"memory"})) << too_large;
  }
}

TEST_F(MemoryLimit, AHostGetsBackWhatAStudyTook) {
  const Experiment experiment(
      "{data: {name: synthetic, examples: 30000}, model: logistic, strategy: fedavg, devices: "
      "{count: 30000, step_time: 1s}, stop: {rounds: 1}, output: {final_state: false}}");
  give_back_memory();
  const double before = resident_bytes();
  experiment.dry_run();
  EXPECT_LT(resident_bytes(), before + (16 * kMiB));
}

TEST(ConcurrentOps, FindsTheLargestPairOfWhichNeitherWaitsForTheOther) {
  for (int seed = 0; seed < 300; ++seed) {
    Random random(random_key(seed, "ops"));
    ConcurrentOps ops;
    std::vector<double> bytes;
    std::vector<ConcurrentOps::Mark> marks;
    std::vector<std::bitset<20>> ancestors;
    double expected = 0;
    for (std::size_t op = 0; op < 20; ++op) {
      bytes.push_back(static_cast<double>(random.below(50)));
      ancestors.emplace_back();
      ConcurrentOps::Mark after = 0;
      for (std::size_t input = 0; input < op; ++input) {
        if (random.uniform() < 0.3) continue;
        (ancestors[op] |= ancestors[input]).set(input);
        after = std::max(after, marks[input]);
      }
      for (std::size_t other = 0; other < op; ++other) {
        if (!ancestors[op][other]) expected = std::max(expected, std::min(bytes[op], bytes[other]));
      }
      marks.push_back(ops.add(bytes[op], after));
      ASSERT_EQ(ops.second_largest(), expected) << seed;
    }
  }
}

void replace_in(std::string& value, const std::string& old, const std::string& by) {
  if (const std::size_t at = value.find(old); at != std::string::npos)
    value.replace(at, old.size(), by);
}

/// Gives a random world more devices, and the fast links and batteries that large models need.
void add_devices(RandomWorld& world, int devices, Random& random) {
  std::map<std::string, std::string>& keys = world.keys;
  replace_in(keys["devices"], "count: 6,", text("count: {},", devices));
  replace_in(keys["devices"], "count: 4,", text("count: {},", 2 * devices / 3));
  replace_in(keys["devices"], "count: 2,", text("count: {},", devices / 3));
  replace_in(keys["data"], "examples: 48", text("examples: {}", 4 * devices));
  keys["network.bandwidth"] = "1Gbps";
  for (int group = 0; group < 2; ++group) {
    replace_in(keys["devices"], "60kbps", "600Mbps");
    replace_in(keys["devices"], "[1J, 9J]", "[1kJ, 9kJ]");
  }
  for (const char* key : {"network.backhaul", "server.edge", "network.radio"}) keys.erase(key);
  keys.erase("strategy.scale_sent");  // Only tests have this key.
  if (random.uniform() < 0.7) keys.erase("strategy.clients_per_round");
  keys["stop.rounds"] = "2";
  if (keys.contains("stop.time")) keys["stop.time"] = "10s";
  keys["evaluate.every"] = "6s";
  keys["output"] = "{final_state: false}";
  keys["runtime.threads"] = text("{}", 1 + random.below(3));
  if (keys["runtime.batch"] == "true" && random.uniform() < 0.7)
    keys["runtime.batch_memory"] = "64MiB";
}

std::string with_model_of(RandomWorld world, double bytes) {
  std::string& model = world.keys["model"];
  if (model.find("layers: [") == std::string::npos) {
    model = text("{{layers: [relu], name: layers, sizes: {}}}",
                 model.find("2nn") != std::string::npos ? 3 : 1);
  }
  const double numbers = bytes / (world.keys["runtime.dtype"] == "float64" ? 8 : 4);
  replace_in(model, "], name",
             text(", {{dense: {0}}}, relu, {{dense: {0}}}, relu], name",
                  static_cast<int>(std::sqrt(numbers))));
  return world.yaml();
}

/// About how often a run goes over a whole model. What a run holds plays no part in this.
double passes_over_a_model(const RandomWorld& world, int devices) {
  const Experiment experiment(with_model_of(world, kMiB));
  try {
    const Results dry = experiment.dry_run();
    const bool has_codec =
        world.keys.contains("strategy.uplink") || world.keys.contains("strategy.downlink");
    return devices + (dry.total("steps") * (world.keys.contains("privacy") ? 12 : 2)) +
           (dry.total("messages") * (has_codec ? 3 : 0.5));
  } catch (const InputError& error) {
    if (!says(error.what(), {"cannot run dry"})) throw;
    return 30 * devices;
  }
}

/// A random world, grown until one model for each device takes up to 180 MiB, or as much as half a
/// second of arithmetic allows.
std::string heavy_world(int seed) {
  static const Catalog catalog;
  static Planner planner(catalog);
  for (int attempt = 0;; ++attempt) {
    Random random(random_key(seed, "heavy world", attempt));
    RandomWorld world = random_world(seed + (attempt * 1001), false);
    const int devices = 6 * static_cast<int>(std::pow(2, 1 + (4 * random.uniform())));
    add_devices(world, devices, random);
    try {
      const double bytes = kMiB * std::min({12.0, (70 + (110 * random.uniform())) / devices,
                                            800 / passes_over_a_model(world, devices)});
      std::string yaml = with_model_of(world, bytes);
      const Plan plan = planner.plan(parse_yaml(yaml, {"world.yaml"}));
      if (plan.world.devices->count() == devices && devices * bytes > 30 * kMiB) return yaml;
    } catch (const InputError&) {
      // The program lacks what only tests add to the catalog, and some draws suit only few devices.
      if (attempt > 100) throw;
    }
  }
}

constexpr int kParts = 2;

class MemoryWorlds : public MemoryLimit, public testing::WithParamInterface<int> {
 protected:
  /// Returns what became of the run. A refusal is followed by a run at the limit that it names.
  static std::string run_within(const Program& program, double limit, bool spills,
                                const Finished& free, double& worst) {
    std::vector<std::string> options{limit_of(limit)};
    if (spills) options.emplace_back("--set=runtime.spill=spill");
    const Finished limited = program.run("limited", options);
    worst = std::max(worst, limited.peak_bytes / limit);
    if (limited.status == 2) {
      const bool names_none = says(limited.err, {"even to load its input"});
      const double needed =
          names_none ? 1.1 * limit : Program::bytes_after("needs about ", limited.err);
      // The amount is rounded, and may be no more than the limit that was refused.
      return "refused," + run_within(program, 1.02 * std::max(needed, limit), spills, free, worst);
    }
    const bool has_stopped = limited.err.find("for want of memory") != std::string::npos;
    EXPECT_EQ(has_stopped ? program.run("limited", {"--resume"}).status : limited.status,
              free.status)
        << limited.err;
    EXPECT_TRUE(program.gave_the_same("limited", "free"));
    if (has_stopped) return "stopped";
    if (limit >= free.peak_bytes) return "fitted";
    return spills ? "spilled" : "held-back";
  }
};

/// The estimate is compared with the peak without a limit, since a limit would pull the two
/// together.
TEST_P(MemoryWorlds, KeepATightLimitAndAreEstimatedWell) {
  for (const int seed : world_seeds(4, GetParam(), kParts)) {
    const std::string yaml = heavy_world(seed);
    SCOPED_TRACE(text("world {}:\n{}", seed, yaml));
    const Program program(yaml);
    const Finished free = program.run("free");
    ASSERT_TRUE(program.has_written("free/summary.csv")) << free.err;
    const double estimate = program.estimate();
    EXPECT_LT(estimate, 1.5 * free.peak_bytes);
    EXPECT_LT(free.peak_bytes, 1.5 * estimate);

    // The limit leaves a part of what the run took beyond the program itself.
    constexpr double kProgram = 150 * kMiB;
    Random random(random_key(seed, "memory limit"));
    const bool spills = random.below(3) == 0;
    const double share = (spills ? 0.3 : 0.6) + (0.4 * random.uniform());
    const double limit = kProgram + (share * (free.peak_bytes - kProgram));
    double worst = 0;
    const std::string outcome = run_within(program, limit, spills, free, worst);
    EXPECT_LE(worst, 1.1);
    std::cout << text(
                     "world {} {} free-peak {:.0f} MiB estimate/free-peak {:.3f} peak/limit {:.3f}",
                     seed, outcome, free.peak_bytes / kMiB, estimate / free.peak_bytes, worst)
              << '\n'
              << std::flush;
  }
}

INSTANTIATE_TEST_SUITE_P(Random, MemoryWorlds, testing::Range(0, kParts));

}  // namespace
}  // namespace starling::memory_limit_test
