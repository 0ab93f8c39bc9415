#pragma once

#include "experiments/results/comparison.h"
#include "experiments/study.h"
#include "models/backend/torch/kernels/compute.h"
#include "sim/base/log.h"
#include "sim/dataflow/executor.h"
#include "tests/support/experiment.h"

namespace starling {

/// An experiment whose output folders stay, so that a test can go on in them.
class KeptStudy : public Experiment {
 public:
  using Experiment::Experiment;

  /// The folder is within the experiment's own, and is "out" unless `options` names another.
  Results go(const Assignments& assignments = {}, StudyOptions options = {}) {
    quieten_log();
    if (options.config_path.empty()) options.config_path = path();
    options.assignments = assignments;
    options.out = folder.path(options.out.value_or("out"));
    options.threads = options.threads.value_or(1);
    options.device = options.device.value_or("cpu");
    Compute compute = torch_compute();
    if (before_training) {
      compute.make_backend = [this](const Problem& problem, const ComputeSettings& settings) {
        return std::make_unique<Watched>(torch_compute().make_backend(problem, settings),
                                         [this, &problem] { before_training(problem); });
      };
    }
    study_.emplace(options, catalog, compute);
    printed = closing_table(study_->run().value());
    return Results::in_folder(*options.out);
  }

  /// As `starling report` does.
  Results merge(std::vector<std::string> folders, StudyOptions options = {}) {
    for (std::string& each : folders) each = folder.path(each);
    options.out = folder.path(options.out.value_or("merged"));
    printed = closing_table(rebuild_results(folders, options, std::nullopt));
    return Results::in_folder(*options.out);
  }

  Results stored(const std::string& name = "out") const {
    return Results::in_folder(folder.path(name));
  }
  void interrupt() { study_->interrupt(); }

  /// It is called on the thread that computes each op of training, and may throw.
  std::function<void(const Problem&)> before_training;
  std::string printed;  ///< The last closing table.

 private:
  class Watched final : public BackendWrapper {
   public:
    Watched(std::unique_ptr<Backend> inner, std::function<void()> watch)
        : BackendWrapper(std::move(inner)), watch_(std::move(watch)) {}

    std::vector<std::any> run(OpCall& call) const override {
      if (call.code == TrainOp::kOp.code || call.code == GradientOp::kOp.code) watch_();
      return inner_->run(call);
    }

   private:
    std::function<void()> watch_;
  };

  std::optional<Study> study_;
};

inline constexpr const char* kSmallFederation = R"(
data: {name: synthetic, features: 8, classes: 3, examples: 240, test_examples: 90}
model: logistic
train: {lr: 0.1, batch_size: 20}
strategy: fedavg
devices: {count: 4, step_time: 1s}
stop: {rounds: 4}
)";

}  // namespace starling
