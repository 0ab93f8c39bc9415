#include "models/backend/torch/kernels/eager_fit.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/AutogradState.h>
#include <torch/library.h>

#include <ATen/ThreadLocalState.h>
#include "models/backend/torch/interpreter/aten_calls.h"
#include "models/backend/torch/kernels/kernels.h"
#include "models/backend/torch/runtime/flop_counter.h"
#include "models/backend/torch/runtime/process_settings.h"
#include "models/backend/torch/training/model_passes.h"
#include "models/program/linking.h"

namespace starling {
namespace {

/// Deals out the minibatches of one fit, for which Python asks through LibTorch's dispatcher.
class RunningFit {
 public:
  RunningFit(const KernelContext& context, const GradientOp& op, const ExampleIds& examples)
      : context_(&context), layout_(&context.layout(op.size)) {
    schedule_.add(op, examples);
    running = this;
  }
  ~RunningFit() { running = nullptr; }
  RunningFit(const RunningFit&) = delete;
  RunningFit& operator=(const RunningFit&) = delete;

  static RunningFit& of_this_thread() {
    if (running == nullptr) throw std::invalid_argument("batches can be used only while fit runs");
    return *running;
  }

  /// The model's input, and the targets.
  std::vector<at::Tensor> next() {
    context_->runtime->throw_if_given_up();
    const Dataset& data = *context_->problem->data;
    const DeviceExamples& examples = context_->train->examples();
    const MinibatchPerModel& minibatch = schedule_.at(steps++);
    const DeviceExamples::Stretch all{0, std::ssize(minibatch.examples.front())};
    seen += all.count;
    DeviceExamples::Chunk chunk =
        examples.for_training(minibatch, all, examples_in_a_piece(*layout_, {}));
    const std::vector<GraphInput>& inputs = layout_->graph->inputs;
    if (inputs.front().is_trimmed()) examples.trim(chunk, minibatch.examples, all);
    const auto shaped = [&](const at::Tensor& given, const GraphInput& input) {
      Sizes sizes = input.shape;
      if (input.is_trimmed()) sizes.back() = -1;
      sizes.insert(sizes.begin(), all.count);
      return given.reshape(sizes).to(
          scalar_type_of(input.scalar_type, context_->runtime->arithmetic()));
    };
    at::Tensor targets = (chunk.targets.defined() ? chunk.targets : chunk.labels).select(1, 0);
    if (data.task == TaskKind::kNextToken) targets = targets.to(at::kLong);
    if (data.task == TaskKind::kCustom) targets = shaped(targets, inputs.back());
    if (data.task == TaskKind::kRegression) {
      Sizes shape = targets_input(*layout_, data).shape;
      shape.front() = all.count;
      targets = targets.reshape(shape);
    }
    return {shaped(examples.features_for(inputs.front(), chunk), inputs.front()), targets};
  }

  const Layout& layout() const { return *layout_; }
  const Dataset& data() const { return *context_->problem->data; }

  std::int64_t steps = 0;
  std::int64_t seen = 0;

 private:
  static inline thread_local RunningFit* running = nullptr;
  const KernelContext* context_;
  const Layout* layout_;
  MinibatchSchedule schedule_;
};

/// The package defines starling::fit, and so the namespace.
c10::OperatorHandle fit_in_python() {
  [[maybe_unused]] static const auto* const library = [] {
    auto* made =
        new torch::Library(torch::Library::FRAGMENT, "starling", std::nullopt, __FILE__, __LINE__);
    made->def("next_minibatch() -> Tensor[]", [] { return RunningFit::of_this_thread().next(); });
    return made;
  }();
  return c10::Dispatcher::singleton().findSchemaOrThrow("starling::fit", "");
}

/// Threads slow a small step down, and the other cores have evaluations and messages to work on.
bool gains_from_threads(const Layout& layout, const GradientOp& op) {
  constexpr double kFewestFlops = 1e8;
  const auto seen = static_cast<double>(op.batches.examples_seen(op.examples));
  return static_cast<double>(layout.gradient_flops) * seen >=
         kFewestFlops * static_cast<double>(op.batches.count);
}

std::vector<Outputs> eager_fit_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<EagerFitOp>();
  const Runtime& runtime = *context.runtime;
  RunningFit fit(context, op.steps, calls.input<SharedExamples>(1)->ids);
  torch::jit::Stack stack{
      op.call, calls.input(0).to(runtime.arithmetic(), false, /*copy=*/true),
      calls.inputs() > 2 ? c10::IValue(calls.input(2)) : c10::IValue(),
      static_cast<std::int64_t>(subkey(op.steps.batches.key, ~op.steps.batches.first) >> 1U)};
  double flops = 0;
  {
    // Python's generators are the process's, and so fits take turns.
    static std::mutex turn;
    const std::scoped_lock lock(turn);
    const c10::OperatorHandle python = fit_in_python();
    std::optional<ThreadsOfHost> threads;
    if (gains_from_threads(fit.layout(), op.steps)) threads.emplace();
    const at::ThreadLocalStateGuard restored{at::ThreadLocalState()};
    // On a GPU, a backward pass would otherwise run on a thread whose FLOPs nobody counts.
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
    FlopCounter counter;
    python.callBoxed(stack);
    runtime.throw_if_given_up();
    if (const std::string& fault = stack[2].toStringRef(); !fault.empty())
      throw std::runtime_error(fault);
    flops = static_cast<double>(counter.take());
  }
  const at::Tensor weights = stack[0].toTensor().to(runtime.options());
  context.divergence->require_finite(calls, weights.unsqueeze(0),
                                     "its weights became infinite or NaN");
  if (WorkCounter* counter = context.work_of(calls[0])) {
    const Work::Obstacle obstacle{"eager", "the client's fit is a loop in Python"};
    Work work{.steps = fit.steps, .passes = fit.steps, .examples = fit.seen, .flops = flops};
    work.untuned_flops[obstacle] = flops;
    if (runtime.is_batched()) work.unbatched.insert(obstacle);
    counter->add(work);
  }
  return {{weights, stack[1].toTensor().to(runtime.device()),
           std::vector{static_cast<double>(fit.steps), static_cast<double>(fit.seen), flops}}};
}

}  // namespace

const Layout& layout_of_eager_fit() { return RunningFit::of_this_thread().layout(); }

const Dataset& data_of_eager_fit() { return RunningFit::of_this_thread().data(); }

void add_eager_fit_kernel(std::map<OpCode, Kernel>& table) {
  table[EagerFitOp::kOp.code] = {eager_fit_kernel};
}

}  // namespace starling
