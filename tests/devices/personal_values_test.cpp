#include <array>

#include "tests/support/assertions.h"
#include "tests/support/script.h"

// Each client's own model is read from its personal loss, which the oracle works out too.
namespace starling::personal_values_test {
namespace {

using oracle::mix;
using oracle::Vector;

const std::string kThreeClients = R"(
data: {name: synthetic, features: 3, classes: 4, examples: 200, test_examples: 40, local_test: 0.25}
model: {name: layers, layers: [{dense: 5}, relu]}
train: {lr: 0.1, l2: 0.01, batch_size: full, steps: 2}
network: {precision: float64}
runtime: {dtype: float64}
devices:
  - {count: 1, partition: {kind: labels, labels: [0, 1], examples: 8}}
  - {count: 1, partition: {kind: labels, labels: [2], examples: 12}}
  - {count: 1, partition: {kind: labels, labels: all, examples: 20}}
stop: {rounds: 3}
)";
constexpr std::array kShares{0.2, 0.3, 0.5};
constexpr std::size_t kBody = 20;
const oracle::Network kNetwork{{3, 5, 4}};

Vector with_head(Vector body, const Vector& head) {
  std::copy(head.begin() + kBody, head.end(), body.begin() + kBody);
  return body;
}

/// One client as the oracle plays it.
struct Client {
  const Plan* plan;
  DeviceId id;
  Vector own;

  Vector slope(const Vector& at) const {
    return kNetwork.gradient(at, plan->problem.data->train, plan->world.devices->examples(id),
                             0.01);
  }
  Vector descend(Vector from, int steps, double lr, const Vector& anchor = {},
                 double pull = 0) const {
    for (int step = 0; step < steps; ++step)
      from = mix(1, from, -lr,
                 pull == 0 ? slope(from) : mix(1, slope(from), pull, mix(1, from, -1, anchor)));
    return from;
  }
};

using Step = std::function<Vector(Client&, const Vector& shared)>;

/// `train` gives what a client uploads, and `use` the model that it is scored on.
void expect_models(const std::string& strategy, const Step& train, const Step& use,
                   double server_rate = 1) {
  SCOPED_TRACE(strategy);
  Experiment experiment(kThreeClients);
  const Assignments chosen{"strategy=" + strategy};
  const Plan plan = experiment.plan(chosen);
  Vector shared = Script(plan).weights;
  std::array clients{Client{&plan, 0, shared}, Client{&plan, 1, shared}, Client{&plan, 2, shared}};
  for (int round = 0; round < 3; ++round) {
    Vector change(shared.size());
    for (Client& client : clients)
      change = mix(1, change, kShares.at(client.id), mix(1, train(client, shared), -1, shared));
    shared = mix(1, shared, server_rate, change);
  }
  EXPECT_LT(largest_difference(experiment.trained("server", chosen), shared), kExact);
  const Results results = experiment.run(chosen);
  double pooled = 0;
  for (Client& client : clients) {
    const double loss = kNetwork.loss(use(client, shared), plan.problem.data->train,
                                      plan.world.devices->local_split(client.id).test);
    EXPECT_NEAR(
        results.table("devices").where("device", std::to_string(client.id)).number("personal_loss"),
        loss, kExact);
    pooled += kShares.at(client.id) * loss;
  }
  EXPECT_NEAR(results.total("personal_loss"), pooled, kExact);
}

Vector plain_steps(Client& client, const Vector& shared) { return client.descend(shared, 2, 0.1); }
Vector own_model(Client& client, const Vector& /*shared*/) { return client.own; }
Vector own_head(Client& client, const Vector& shared) { return with_head(shared, client.own); }

TEST(Personal, FedAvgsClientsUseTheServersModel) {
  expect_models("fedavg", plain_steps, [](Client&, const Vector& shared) { return shared; });
}

TEST(Personal, Ditto) {
  expect_models(
      "{name: ditto, lambda: 0.7}",
      [](Client& client, const Vector& shared) {
        client.own = client.descend(client.own, 2, 0.1, shared, 0.7);
        return plain_steps(client, shared);
      },
      own_model);
}

TEST(Personal, Pfedme) {
  expect_models(
      "{name: pfedme, lambda: 4, inner_steps: 3, inner_lr: 0.05}",
      [](Client& client, const Vector& shared) {
        Vector copy = client.own = shared;
        for (int step = 0; step < 2; ++step) {
          client.own = client.descend(client.own, 3, 0.05, copy, 4);
          copy = mix(1 - 0.4, copy, 0.4, client.own);
        }
        return copy;
      },
      own_model, 2);
}

TEST(Personal, PerFedAvg) {
  const auto meta_steps = [](double curvature) {
    return [=](Client& client, Vector model) {
      for (int step = 0; step < 2; ++step) {
        const Vector slope = client.slope(client.descend(model, 1, 0.3));
        const Vector product = mix(500, client.slope(mix(1, model, 0.001, slope)), -500,
                                   client.slope(mix(1, model, -0.001, slope)));
        model = mix(1, model, -0.1, mix(1, slope, -0.3 * curvature, product));
      }
      return model;
    };
  };
  const auto adapted = [](Client& client, const Vector& shared) {
    return client.descend(shared, 1, 0.3);
  };
  expect_models("{name: per-fedavg, inner_lr: 0.3}", meta_steps(0), adapted);
  expect_models("{name: per-fedavg, inner_lr: 0.3, variant: hessian-free}", meta_steps(1), adapted);
  const auto both_steps = [](Client& client, const Vector& model) {
    const Vector halfway = client.descend(client.descend(model, 1, 0.3), 1, 0.1);
    return client.descend(client.descend(halfway, 1, 0.3), 1, 0.1);
  };
  expect_models("{name: per-fedavg, inner_lr: 0.3, variant: both-steps}", both_steps, adapted);
}

TEST(Personal, FedPer) {
  const auto train = [](Client& client, const Vector& shared) {
    client.own = plain_steps(client, own_head(client, shared));
    return with_head(client.own, shared);
  };
  expect_models("fedper", train, own_head);
  expect_models("{name: fedper, head: ['2.*']}", train, own_head);
}

TEST(Personal, FedRep) {
  expect_models(
      "{name: fedrep, head_epochs: 3}",
      [](Client& client, const Vector& shared) {
        Vector& own = client.own = own_head(client, shared);
        for (int step = 0; step < 3; ++step) own = with_head(own, client.descend(own, 1, 0.1));
        for (int step = 0; step < 2; ++step) own = with_head(client.descend(own, 1, 0.1), own);
        return with_head(own, shared);
      },
      own_head);
}

TEST(Personal, FedRepSkipsAStepThatOverflowsItsLossScale) {
  const auto losses = [](const std::string& scale) {
    const Results results =
        Experiment(kThreeClients)
            .run({"strategy=fedrep", "runtime.dtype=float32",
                  "train.optimizer={name: ampadam, loss_scale: " + scale + "}"});
    EXPECT_EQ(results.table("summary").cell("error"), "");
    return results.table("accuracy").numbers("personal_loss");
  };
  const std::vector<double> all_skipped = losses("1e12");
  EXPECT_NEAR(all_skipped.back(), all_skipped.front(), 1e-6);
  EXPECT_LT(losses("4e6").back(), all_skipped.front() - 0.1);
}

TEST(Personal, FedBnSendsNoBatchNormAndALoneClientLosesNothing) {
  Experiment experiment(kThreeClients);
  const auto run = [&](const std::string& strategy) {
    return experiment.run({"strategy=" + strategy, "model.layers=[{dense: 5}, batch_norm, relu]",
                           "devices={count: 1}"});
  };
  EXPECT_EQ(run("fedavg").total("payload_bytes") - run("fedbn").total("payload_bytes"),
            2 * 3 * 20 * 8);
  EXPECT_NEAR(run("fedbn").total("personal_loss"), run("fedavg").total("personal_loss"), kExact);
  EXPECT_TRUE(refuses([&] { experiment.plan({"strategy=fedbn"}); }, {"no batch norm"}));
}

TEST(Personal, DittosGlobalModelIsFedAvgs) {
  Experiment experiment(kThreeClients);
  const auto trained = [&](const std::string& name) {
    return experiment.trained(
        "server", {"strategy={clients_per_round: 2, name: " + name + "}", "runtime.dtype=float32",
                   "train={batch_size: 4, epochs: 2, momentum: 0.5}",
                   "model.layers=[{dense: 5}, relu, dropout]"});
  };
  EXPECT_EQ(trained("ditto"), trained("fedavg"));
}

TEST(Personal, PfedmeTrainsEveryClientOnOneMinibatchAStep) {
  const Experiment experiment(kThreeClients);
  const Assignments one{"strategy={name: pfedme, clients_per_round: 1}", "stop.rounds=1",
                        "output.transfers=true", "train.batch_size=5"};
  const Results results = experiment.dry_run(one);
  EXPECT_EQ(results.total("steps"), 3 * 2 * 5);
  EXPECT_EQ(results.table("transfers").where("kind", "update").size(), 1);
  EXPECT_EQ(results.table("transfers").where("kind", "local_training").size(), 2);
  // Its first two batches have 5 examples and 1, and each is used five times.
  const double flops_of_an_example =
      results.table("devices").where("device", "2").number("flops") / 50;
  EXPECT_EQ(results.table("devices").where("device", "0").number("flops"),
            30 * flops_of_an_example);

  const ExampleIds examples{0, 1, 2, 3, 4, 5};
  BatchReader once(examples, {.size = 2, .first = 1, .count = 2});
  BatchReader thrice(examples, {.size = 2, .first = 1, .count = 6, .repeats = 3});
  for (int step = 0; step < 6; ++step)
    EXPECT_TRUE(std::ranges::equal(thrice.at(step), once.at(step / 3)));
}

TEST(LocalTest, IsHeldOutAndPooledOverExamples) {
  Experiment experiment(kThreeClients);
  const Assignments many{"strategy=fedavg", "devices={count: 11}",
                         "data.partition={kind: dirichlet, min_examples: 4}"};
  const Plan plan = experiment.plan(many);
  const Results results = experiment.run(many);
  std::vector<double> accuracies;
  double right = 0;
  double held_out = 0;
  for (DeviceId id = 0; id < 11; ++id) {
    const auto [train, test] = plan.world.devices->local_split(id);
    EXPECT_EQ(std::ssize(test),
              std::llround(0.25 * static_cast<double>(train.size() + test.size())));
    EXPECT_EQ(std::ranges::find_first_of(train, test), train.end());
    const Table row = results.table("devices").where("device", std::to_string(id));
    EXPECT_EQ(row.number("personal_examples"), test.size());
    right +=
        accuracies.emplace_back(row.number("personal_accuracy")) * row.number("personal_examples");
    held_out += row.number("personal_examples");
  }
  std::ranges::sort(accuracies);
  EXPECT_DOUBLE_EQ(results.total("personal_accuracy"), right / held_out);
  EXPECT_DOUBLE_EQ(results.total("personal_accuracy_worst_tenth"),
                   (accuracies[0] + accuracies[1]) / 2);
}

TEST(LocalTest, ItsScoreCanLeadAndStopARun) {
  Experiment experiment(kThreeClients);
  const Results results =
      experiment.run({"strategy=ditto", "evaluate={every_rounds: 1, metric: personal_accuracy}",
                      "stop={rounds: 99, personal_accuracy: 0.7}"});
  std::vector<double> scores = results.table("accuracy").numbers("personal_accuracy");
  EXPECT_GE(scores.back(), 0.7);
  scores.pop_back();
  EXPECT_LT(std::ranges::max(scores), 0.7);
  EXPECT_EQ(results.table("comparison").number("rounds_to_target_mean"), results.total("rounds"));
  EXPECT_TRUE(refuses(
      [&] {
        experiment.plan(
            {"strategy=fedavg", "data.local_test=null", "evaluate.metric=personal_accuracy"});
      },
      {"data.local_test"}));
}

}  // namespace
}  // namespace starling::personal_values_test
