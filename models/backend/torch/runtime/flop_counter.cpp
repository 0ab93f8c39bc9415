#include "models/backend/torch/runtime/flop_counter.h"

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <utility>

namespace starling {
namespace {

thread_local std::int64_t flops_of_thread = 0;

/// How many products an op sums for each number that it gives.
struct Depth final : at::ObserverContext {
  std::int64_t numbers = 0;
};

std::unique_ptr<at::ObserverContext> before_op(const at::RecordFunction& op) {
  const std::string_view name = op.name();
  auto depth = std::make_unique<Depth>();
  if (name == "aten::mm" || name == "aten::bmm")
    depth->numbers = op.inputs()[0].toTensor().size(-1);
  if (name == "aten::addmm" || name == "aten::baddbmm")
    depth->numbers = op.inputs()[1].toTensor().size(-1);
  if (name == "aten::_convolution")
    depth->numbers = op.inputs()[1].toTensor().numel() / op.inputs()[1].toTensor().size(0);
  return depth->numbers > 0 ? std::move(depth) : nullptr;
}

void after_op(const at::RecordFunction& op, at::ObserverContext* context) {
  if (context == nullptr || op.outputs().empty()) return;
  flops_of_thread +=
      2 * op.outputs()[0].toTensor().numel() * dynamic_cast<Depth&>(*context).numbers;
}

}  // namespace

FlopCounter::FlopCounter()
    : handle_(at::addThreadLocalCallback(at::RecordFunctionCallback(before_op, after_op)
                                             .needsInputs(true)
                                             .needsOutputs(true)
                                             .scopes({at::RecordScope::FUNCTION}))),
      taken_(flops_of_thread) {}

FlopCounter::~FlopCounter() { at::removeCallback(handle_); }

std::int64_t FlopCounter::take() {
  return flops_of_thread - std::exchange(taken_, flops_of_thread);
}

}  // namespace starling
