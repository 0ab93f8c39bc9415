#pragma once

#include "models/ops.h"
#include "models/torch/compute.h"
#include "tests/support/experiment.h"

namespace starling {

/// The data plane of a config, for calling ops without any devices.
class Bench {
 public:
  Bench(const std::string& config, const Assignments& assignments)
      : experiment_(config), plan_(experiment_.plan(assignments)) {}

  const Plan& plan() const { return plan_; }
  Weights initial(int size) {
    return weights_op(space_, size, OpCode::kInitialize, OpArguments::of(InitializeOp{size}), {});
  }
  Examples examples(DeviceId device) {
    return {graph_.add(OpCode::kShard, OpArguments::of(ShardOp{device}), {}, {0}).front(),
            std::ssize(plan_.world.devices->examples(device))};
  }

 private:
  Experiment experiment_;
  Plan plan_;
  std::unique_ptr<Backend> backend_ = torch_compute().make_backend(plan_.problem, plan_.compute);
  RunControl control_;
  std::unique_ptr<Executor> executor_ = make_serial_executor(*backend_, control_);
  Origin origin_;
  Graph graph_{executor_.get(), origin_};
  ModelSpace space_{&graph_, &plan_.problem.architecture, plan_.compute.number_bits(),
                    plan_.compute.pack_messages};
};

}  // namespace starling
