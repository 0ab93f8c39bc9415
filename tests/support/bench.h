#pragma once

#include "models/backend/torch/kernels/compute.h"
#include "models/ops/ops.h"
#include "tests/support/experiment.h"

namespace starling {

/// The data plane of a config, for calling ops without any devices.
class Bench {
 public:
  Bench(const std::string& config, const Assignments& assignments)
      : experiment_(config), plan_(experiment_.plan(assignments)) {}

  const Plan& plan() const { return plan_; }
  Weights initial(int size) { return detail::add_weights_op(space_, size, InitializeOp{size}, {}); }
  Examples examples(DeviceId device) {
    return {dataflow_.add(ShardOp::kOp.code, OpArguments::of(ShardOp{device}), {}, {0}).front(),
            std::ssize(plan_.world.devices->examples(device))};
  }

 private:
  Experiment experiment_;
  Plan plan_;
  std::unique_ptr<Backend> backend_ = torch_compute().make_backend(plan_.problem, plan_.compute);
  RunControl control_;
  std::unique_ptr<Executor> executor_ = make_serial_executor(*backend_, control_);
  Origin origin_;
  Dataflow dataflow_{executor_.get(), origin_};
  ModelSpace space_{&dataflow_, &plan_.problem.architecture, plan_.compute.number_bits(),
                    plan_.compute.pack_messages};
};

}  // namespace starling
