#include "devices/api.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/saved_models.h"
#include "tests/support/worlds/agreement.h"
#include "tests/support/worlds/catalog_worlds.h"

namespace starling::own_loss_test {
namespace {

constexpr const char* kConfig = R"(
data: {name: synthetic, features: 6, classes: 3, examples: 60, test_examples: 12, partition: iid}
model: {name: layers, layers: [{dense: 5}, relu]}
devices: {count: 4, step_time: 1s}
strategy: {name: fedavg}
train: {lr: 0.1, batch_size: 4}
network: {precision: float64}
runtime: {dtype: float64}
output: {models: true}
stop: {rounds: 3}
)";

double gap_between(Experiment& experiment, const Assignments& one, const Assignments& other) {
  return largest_difference(saved_models(experiment, one).at("server").numbers,
                            saved_models(experiment, other).at("server").numbers);
}

Expr uniform_loss(const Expr& output, const Expr& /*targets*/) {
  return -mean(log_softmax(output, 1));
}

TEST(OwnLoss, FromTheCatalogReplacesTheTasks) {
  Experiment experiment(kConfig);
  experiment.catalog.losses.add({"uniform", "Cross-entropy with equal odds."},
                                loss_from(uniform_loss));
  EXPECT_LT(gap_between(experiment, {"train.loss=uniform"}, {"train.label_smoothing=1"}), 1e-12);
  EXPECT_GT(gap_between(experiment, {"train.loss=uniform"}, {}), 0.01);
}

Expr proximal_loss(ModelExpr model, const BatchExpr& batch, ModelExpr start, const Expr& mu) {
  Expr loss = batch.loss(model(batch.x));
  for (const char* name : {"0.weight", "0.bias", "2.weight", "2.bias"})
    loss = loss + (mu / 2 * sum(square(model.parameter(name) - start.parameter(name))));
  return loss;
}

struct ProximalClient final : FederatedClient {
  using FederatedClient::FederatedClient;
  BoundFunction objective(const LocalRound& round) override {
    return objective_of(proximal_loss, round.request.model, 0.7);
  }
};

TEST(OwnLoss, OfTwoModelsGivesFedProxAloneInBatchesAndSplit) {
  Experiment experiment(kConfig);
  experiment.catalog.strategies.add({"proximal", "FedProx.", "", SynchronousServer::parameters()},
                                    synchronous_strategy<SynchronousServer, ProximalClient>());
  const Assignments own{"strategy=proximal"};
  const Assignments built_in{"strategy={name: fedprox, mu: 0.7}"};
  for (const char* key : {"runtime.batch=false", "runtime.batch=true", "runtime.kernels=library"})
    EXPECT_LT(gap_between(experiment, own + Assignments{key}, built_in), 1e-12) << key;
  EXPECT_GT(gap_between(experiment, own, {}), 0.01);
  EXPECT_TRUE(are_equal(experiment.run_on_ranks(3, own).numbers(), experiment.run(own).numbers()));
}

TEST(FurtherSets, AreReadFromFilesAndScoredApart) {
  Experiment experiment(kConfig);
  const auto table = [&](const std::string& name, int rows, bool is_flipped) {
    std::string content = "a,b,label\n";
    for (int row = 0; row < rows; ++row)
      content +=
          text("{},{},{}\n", (row % 2) + (0.001 * row), row % 7, (row + (is_flipped ? 1 : 0)) % 2);
    return experiment.folder.write(name + ".csv", content);
  };
  const Results results =
      experiment.run({text("data={{format: csv, path: '{}', test_path: '{}', validation: '{}', "
                           "tests: {{flipped: '{}'}}, "
                           "features: [a, b], normalize: true, partition: iid}}",
                           table("own", 80, false), table("scored", 10, false),
                           table("tuned", 6, true), table("other", 12, true)),
                      "stop.rounds=20"});
  const Table scores = results.table("summary");
  EXPECT_EQ(scores.number("accuracy"), 1);
  EXPECT_EQ(scores.number("val_accuracy"), 0);
  EXPECT_EQ(scores.number("flipped_accuracy"), 0);
}

}  // namespace
}  // namespace starling::own_loss_test
