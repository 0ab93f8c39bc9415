#include <algorithm>

#include "sim/dataflow/executor.h"
#include "sim/dataflow/executors/batch_plan.h"
#include "sim/dataflow/executors/op_run.h"

namespace starling {
namespace {

class SerialExecutor final : public Executor {
 public:
  SerialExecutor(const Backend& backend, RunControl& control)
      : backend_(&backend), control_(&control) {}

  void submit(std::vector<std::unique_ptr<Op>> ops) override {
    order_frugally(ops);
    for (std::size_t next = 0; next < ops.size(); ++next) {
      poll_between_ops(*control_, std::span(ops).subspan(next));
      std::unique_ptr<Op>& op = ops[next];
      OpRun run(*op);
      run.compute(*backend_);
      run.publish();
      control_->progress = std::max<double>(control_->progress, op->progress);
      op.reset();
    }
  }

  void poll() override { poll_between_ops(*control_, {}); }

  bool is_ready(const Slot& slot) override { return slot.ready; }

  void wait(Slot& slot) override {
    if (!slot.ready) throw Interrupted();  // Nothing else leaves a submitted op undone.
  }

 private:
  const Backend* backend_;
  RunControl* control_;
};

}  // namespace

std::unique_ptr<Executor> make_serial_executor(const Backend& backend, RunControl& control) {
  return std::make_unique<SerialExecutor>(backend, control);
}

}  // namespace starling
