#include <gtest/gtest.h>

#include "devices/api/device.h"
#include "experiments/study.h"
#include "models/backend/torch/kernels/compute.h"
#include "sim/base/log.h"
#include "sim/dataflow/executor.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"
#include "tests/support/script.h"

namespace starling::resume_test {
namespace {

namespace fs = std::filesystem;

const std::string kConfig = std::string(kTinyWorld) + R"(
strategy: dyn mixed dropout
devices: {count: 3, size: 2, power: {cycle: [2, 1]}, step_time: 1s}
contacts: {kind: random-pairs, every: 10s}
evaluate: {every: 20s}
stop: {time: 50s}
output: {models: true, transfers: true}
)";

/// Counts ops, and interrupts the study after one of them.
class Interrupter final : public BackendWrapper {
 public:
  Interrupter(std::unique_ptr<Backend> inner, std::function<void(OpCode)> after_op)
      : BackendWrapper(std::move(inner)), after_op_(std::move(after_op)) {}

  std::vector<std::any> run(OpCall& call) const override {
    std::vector<std::any> outputs = inner_->run(call);
    after_op_(call.code);
    return outputs;
  }

 private:
  std::function<void(OpCode)> after_op_;
};

class Resume : public testing::Test {
 protected:
  /// Returns the ops that ran.
  int run(const Assignments& assignments, int threads = 1, int stop_after = -1, int ranks = 1) {
    quieten_log();
    std::atomic<int> ops = 0;
    std::optional<Study> study;
    Compute compute = torch_compute();
    compute.make_backend = [&](const Problem& problem, const ComputeSettings& settings) {
      return std::make_unique<Interrupter>(
          torch_compute().make_backend(problem, settings), [&](OpCode code) {
            if (code == TrainOp::kOp.code || code == GradientOp::kOp.code) ++trainings_;
            if (++ops == stop_after) study->interrupt();
          });
    };
    study.emplace(StudyOptions{.config_path = experiment_.path(),
                               .assignments = assignments,
                               .out = out_,
                               .threads = threads,
                               .device = joined(std::vector<std::string>(ranks, "cpu"), ","),
                               .resume = true,
                               .report = false,
                               .split = ranks > 1},
                  experiment_.catalog, compute);
    try {
      study->run();
    } catch (const Interrupted&) {
      EXPECT_GE(stop_after, 0);
    }
    return ops;
  }

  std::string checkpoint() const {
    return fs::directory_iterator(out_ + "/runs")->path() / "checkpoint";
  }
  auto numbers() const { return Results::in_folder(out_).numbers(); }

  std::atomic<int> trainings_ = 0;
  Experiment experiment_{kConfig};
  std::string out_ = experiment_.folder.path("out");
};

TEST_F(Resume, FromEveryCutGivesTheSameBytesAndRepeatsNoOp) {
  for (const Assignments& world :
       {Assignments{}, Assignments{"strategy=scaffold", "contacts=star", "train.optimizer=sgd",
                                   "stop={rounds: 2}"}}) {
    fs::remove_all(out_);
    const int all = run(world);
    const auto expected = numbers();
    for (int cut = 1; cut <= all; ++cut) {
      fs::remove_all(out_);
      const int before = run(world, 1 + (cut % 3), cut);
      EXPECT_EQ(before + run(world, 1 + (cut % 2)), all) << cut;
      ASSERT_TRUE(numbers() == expected) << cut;
    }
    EXPECT_FALSE(fs::exists(checkpoint()));
  }
}

TEST_F(Resume, FromEveryCutOnAnotherNumberOfRanks) {
  for (const Assignments& world : {Assignments{}, Assignments{"strategy=gossip"},
                                   Assignments{"strategy=scaffold", "contacts=star",
                                               "train.optimizer=sgd", "stop={rounds: 2}"}}) {
    fs::remove_all(out_);
    const int all = run(world);
    const auto expected = numbers();
    for (int cut = 1; cut <= all; ++cut) {
      fs::remove_all(out_);
      const int before = run(world, 1 + (cut % 5), cut, 1 + (cut % 3));
      EXPECT_EQ(before + run(world, 1, -1, 1 + ((cut + 1 + (cut / 3 % 2)) % 3)), all) << cut;
      ASSERT_TRUE(numbers() == expected) << cut;
    }
  }
}

TEST_F(Resume, ManyTimesOverGivesTheSameBytes) {
  while (run({}, 2, 3) > 0) {
  }
  EXPECT_TRUE(numbers() == experiment_.run().numbers());
}

TEST_F(Resume, ACheckpointThatCannotBeTrustedIsNotUsed) {
  const int all = run({});
  const auto expected = numbers();
  const std::vector<std::function<void(std::string&)>> damages{
      [](std::string& bytes) { bytes[bytes.size() / 2] ^= 1; },
      [](std::string& bytes) { bytes.resize(bytes.size() - 9); },
      [](std::string& bytes) { bytes.clear(); }, [](std::string& bytes) { bytes[8] = 99; }};
  for (const auto& damage : damages) {
    fs::remove_all(out_);
    run({}, 1, 20);
    std::string bytes = contents(checkpoint());
    damage(bytes);
    experiment_.folder.write(checkpoint(), bytes);
    EXPECT_EQ(run({}), all);
    EXPECT_TRUE(numbers() == expected);
  }
  fs::remove_all(out_);
  run({"runtime.kernels=library"}, 1, 20);
  EXPECT_EQ(run({}), all);
}

TEST_F(Resume, AStrategyThatPlaysDifferentlyIsNoticed) {
  static double gain = 1;
  struct Fickle final : Device {
    using Device::Device;
    Task<> on_contact(Contact /*contact*/) override { return own_step(gain); }
  };
  experiment_.catalog.strategies.add({"fickle"}, {.make_device = make<Fickle>()});
  run({"strategy=fickle"}, 1, 8);
  gain = 2;
  run({"strategy=fickle"});
  EXPECT_TRUE(numbers() == experiment_.run({"strategy=fickle"}).numbers());
}

TEST_F(Resume, RunsOnlyWhatIsNewAndExplainsAChange) {
  run({"sweep.seed=[0, 1]"});
  const int added = run({"sweep.seed=[0, 2, 1]"});
  EXPECT_TRUE(numbers() == experiment_.run({"sweep.seed=[0, 2, 1]"}).numbers());
  EXPECT_TRUE(
      refuses([&] { run({"train.lr=0.5"}); }, {"train.lr was 0.01, and is now 0.5", "--force"}));
  fs::remove_all(out_);
  EXPECT_EQ(added, run({"seed=2"}));

  fs::remove_all(out_);
  const Assignments traced{text("contacts={{kind: trace, path: {}}}",
                                experiment_.folder.write("t.csv", "a,b,start,end\n0,1,0,9\n"))};
  run(traced);
  experiment_.folder.write("t.csv", "a,b,start,end\n0,1,0,8\n");
  EXPECT_TRUE(refuses([&] { run(traced); }, {"input file has changed", "t.csv"}));
}

TEST_F(Resume, GoesOnToALaterStopWithoutRepeatingTheTraining) {
  const Assignments rounds{"strategy=fedadam", "contacts=star", "evaluate={}", "stop={}"};
  for (const auto& [world, sooner, later] :
       {std::tuple(Assignments(), "stop.time=45s", "stop.time=90s"),
        std::tuple(rounds, "stop.rounds=3", "stop.rounds=6")}) {
    const auto until = [&](const std::string& stop) {
      Assignments all = world;
      all.push_back(stop);
      return all;
    };
    fs::remove_all(out_);
    trainings_ = 0;
    run(until(later));
    const int in_one_go = trainings_.exchange(0);
    const auto expected = numbers();
    fs::remove_all(out_);
    run(until(sooner));
    run(until(later));
    EXPECT_EQ(trainings_, in_one_go);
    const auto extended = numbers();
    for (const auto& [name, bytes] : expected) EXPECT_TRUE(extended.at(name) == bytes) << name;
  }
}

TEST_F(Resume, RedoesOnlyARunWhoseFileIsMissingOrCutAndAReportNamesIt) {
  const Assignments sweep{"sweep.seed=[0, 1]"};
  const int both = run(sweep);
  const auto expected = numbers();
  const fs::path folder = fs::directory_iterator(out_ + "/runs")->path();
  for (const char* name : {"accuracy.csv", "transfers.csv", "models/1.safetensors"}) {
    const std::string whole = contents(folder / name);
    const std::size_t last_row = whole.rfind('\n', whole.size() - 2) + 1;
    for (const std::size_t kept : {std::size_t{0}, last_row, whole.size() - 3}) {
      fs::resize_file(folder / name, kept);
      if (kept == 0) fs::remove(folder / name);
      if (std::string_view(name).ends_with(".csv")) {
        EXPECT_TRUE(refuses([&] { StoredStudy::merge({out_}); }, {name, "--resume"}));
      }
      const int redone = run(sweep);
      EXPECT_TRUE(0 < redone && redone < both);
      EXPECT_TRUE(numbers() == expected) << name;
    }
  }
}

TEST_F(Resume, KeepsATableThatWasSavedAgainUnlessItsHeaderHasChanged) {
  run({});
  const fs::path table = fs::directory_iterator(out_ + "/runs")->path() / "accuracy.csv";
  const std::string merged = numbers().at("accuracy.csv");
  const std::string whole = contents(table);
  experiment_.folder.write(table, "\xEF\xBB\xBF" + joined(split(whole, '\n'), "\r\n") + "\r\n");
  EXPECT_EQ(run({}), 0);
  EXPECT_EQ(numbers().at("accuracy.csv"), merged);
  experiment_.folder.write(table, "T" + whole.substr(1));
  EXPECT_TRUE(refuses([&] { StoredStudy::merge({out_}); }, {"accuracy.csv", "header"}));
}

TEST_F(Resume, APluginIsAnInputOnlyOfTheRunsThatUseIt) {
  experiment_.catalog.loaded_plugins = {{"mine.so", "first build", {"gossip"}}};
  const Assignments sweep{"sweep.strategy=[gossip, local]"};
  const int both = run(sweep);
  experiment_.catalog.loaded_plugins[0].sha256 = "second build";
  EXPECT_EQ(run({"strategy=local"}), 0);
  const int redone = run(sweep);
  EXPECT_TRUE(0 < redone && redone < both);

  run({"strategy=gossip"});
  experiment_.catalog.loaded_plugins[0].sha256 = "third build";
  EXPECT_TRUE(refuses([&] { run({"strategy=gossip"}); }, {"plug-in", "mine.so"}));
}

}  // namespace
}  // namespace starling::resume_test
