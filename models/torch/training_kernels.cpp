#include <ATen/ATen.h>
#include "models/sub_model.h"
#include "models/torch/kernels.h"
#include "models/torch/scripted_model.h"
#include "models/torch/stepper.h"

namespace starling {
namespace {

std::vector<Outputs> initialize_kernel(const KernelContext& context, const Calls& calls) {
  const int size = calls.arguments<InitializeOp>().size;
  const Problem& problem = *context.problem;
  const Layout& layout = context.layout(size);
  std::vector<double> weights;
  if (problem.stored && problem.stored->size == size) {
    weights = problem.stored->numbers;
  } else if (problem.stored) {
    const SubModel leading{problem.stored->size, size, 0, true};
    for (const std::int64_t place :
         places_in(context.layout(leading.whole_size), kept_units(problem.architecture, leading)))
      weights.push_back(problem.stored->numbers[place]);
  } else {
    weights = layout.script ? layout.script->stored_weights()
                            : initial_weights(layout, problem.init,
                                              random_key(problem.seed, "weights", size));
  }
  return {{context.runtime->from_host(weights)}};
}

std::vector<Outputs> shard_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<ShardOp>();
  if (op.labels.empty())
    return {{std::make_shared<const ExampleIds>(context.problem->examples_of(op.device))}};
  ExampleIds pool;
  for (const Label label : op.labels)
    std::ranges::copy(context.problem->data->train.by_label[label], std::back_inserter(pool));
  Random(random_key(context.problem->seed, "sample", op.device)).shuffle(pool);
  pool.resize(std::min<std::size_t>(pool.size(), op.count));
  if (pool.empty()) throw std::runtime_error("no training example has one of its goal labels");
  return {{std::make_shared<const ExampleIds>(std::move(pool))}};
}

std::vector<Outputs> join_kernel(const KernelContext& /*context*/, const Calls& calls) {
  ExampleIds all = *calls.input<SharedExamples>(0);
  std::ranges::copy(*calls.input<SharedExamples>(1), std::back_inserter(all));
  return {{std::make_shared<const ExampleIds>(std::move(all))}};
}

/// The batches of every member of a gradient or train op, step by step.
class Syllabus {
 public:
  void add(const GradientOp& op, const ExampleIds& examples) {
    lesson_.size = op.size;
    lesson_.loss = op.loss;
    readers_.emplace_back(examples, op.batches);
    streams_.push_back(op.batches);
  }

  Lesson& at(std::int64_t step) {
    lesson_.batches.clear();
    lesson_.keys.clear();
    for (BatchReader& reader : readers_) lesson_.batches.push_back(reader.at(step));
    // Negative, since the key's other children shuffle the epochs.
    for (const Batches& stream : streams_)
      lesson_.keys.push_back(
          static_cast<std::int64_t>(subkey(stream.key, -1 - stream.first - step)));
    return lesson_;
  }

 private:
  Lesson lesson_;
  std::vector<BatchReader> readers_;
  std::vector<Batches> streams_;
};

Stepper stepper_for(const KernelContext& context, const Calls& calls, const ApplyOp& op,
                    std::size_t state_index) {
  return {*context.runtime, context.layout(op.size), op, calls.writable_rows(0),
          calls.inputs() > state_index ? calls.writable_rows(state_index) : at::Tensor()};
}

std::vector<Outputs> finish_steps(const KernelContext& context, const Calls& calls,
                                  const Stepper& stepper) {
  context.divergence->require_finite(calls, stepper.weights(),
                                     "its weights became infinite or NaN");
  return calls.results({stepper.weights(), stepper.state()});
}

at::Tensor through_hook(const KernelContext& context, const TrainOp& op, const OpCall& owner,
                        const at::Tensor& weights, const at::Tensor& gradient) {
  const OpArguments arguments(op.hook_arguments);
  OpCall call{op.hook, &arguments, {{weights[0]}, {gradient[0]}}, owner.op_id};
  name_of(op.hook);
  return std::any_cast<at::Tensor>(
             kernel_table().at(op.hook).run(context, Calls({&call, 1})).front().front())
      .view(gradient.sizes());
}

/// The one training loop.
std::vector<Outputs> train_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<TrainOp>();
  Syllabus syllabus;
  for (std::size_t member = 0; member < calls.size(); ++member)
    syllabus.add(calls.arguments<TrainOp>(member).gradients,
                 *calls.input<SharedExamples>(1, member));
  Stepper stepper = stepper_for(context, calls, op.updates, op.has_offset ? 3 : 2);
  const std::int64_t trainable = context.layout(op.updates.size).trainable;
  const at::Tensor offset = op.has_offset ? calls.rows(2).slice(1, 0, trainable) : at::Tensor();
  const bool is_plain = op.updates.rule.is_plain_sgd() && !op.has_offset && op.hook == OpCode{};

  for (std::int64_t step = 0; step < op.gradients.batches.count; ++step) {
    Lesson& lesson = syllabus.at(step);
    if (is_plain && context.train->try_descend(lesson, stepper.weights(), stepper.lr())) {
      stepper.count_step();
      continue;
    }
    lesson.loss_scale = stepper.loss_scale();
    at::Tensor gradient = context.train->gradient(lesson, stepper.weights());
    if (op.has_offset) gradient.slice(1, 0, trainable).add_(offset);
    if (op.hook != OpCode{})
      gradient = through_hook(context, op, calls[0], stepper.weights(), gradient);
    stepper.step(gradient);
  }
  return finish_steps(context, calls, stepper);
}

std::vector<Outputs> gradient_kernel(const KernelContext& context, const Calls& calls) {
  Syllabus syllabus;
  for (std::size_t member = 0; member < calls.size(); ++member)
    syllabus.add(calls.arguments<GradientOp>(member), *calls.input<SharedExamples>(1, member));
  const at::Tensor result = context.train->gradient(syllabus.at(0), calls.rows(0));
  context.divergence->require_finite(calls, result, "its gradient became infinite or NaN");
  return calls.results({result});
}

std::vector<Outputs> apply_kernel(const KernelContext& context, const Calls& calls) {
  Stepper stepper = stepper_for(context, calls, calls.arguments<ApplyOp>(), 2);
  stepper.step(calls.rows(1));
  return finish_steps(context, calls, stepper);
}

// These leave only what decides the shapes and the scalars that a batch's members must share.

void generalize(ApplyOp& op) {
  const bool counts_steps =
      op.rule.kind == UpdateRule::Kind::kAdam && op.rule.precision != UpdateRule::Precision::kMixed;
  if (!counts_steps && op.rule.schedule.is_constant()) op.steps_before = 0;
}

/// Returns the numbers that one member works with.
std::int64_t generalize(const KernelContext& context, GradientOp& op) {
  const Layout& layout = context.layout(op.size);
  op.batches.key = 0;
  op.batches.first %= op.batches.per_epoch(op.examples);
  if (layout.script) return std::numeric_limits<std::int64_t>::max();
  const std::int64_t batch =
      op.batches.size == kFullBatch ? op.examples : std::min(op.examples, op.batches.size);
  const auto chunk = static_cast<std::int64_t>(Classifier::chunk_length(layout, op.loss));
  return (4 * layout.count) +
         (std::min(batch, chunk) * (layout.activations + layout.input.numbers()));
}

}  // namespace

void add_training_kernels(std::map<OpCode, Kernel>& table) {
  table[OpCode::kInitialize] = {initialize_kernel};
  table[OpCode::kShard] = {shard_kernel};
  table[OpCode::kJoin] = {join_kernel};
  table[OpCode::kTrain] = {
      train_kernel, [](const KernelContext& context, const OpArguments& arguments) {
        auto op = arguments.as<TrainOp>();
        generalize(op.updates);
        const std::int64_t numbers = generalize(context, op.gradients);
        return op.hook == OpCode{} ? kind_holding(op, numbers) : Batching::Kind{};
      }};
  table[OpCode::kGradient] = {gradient_kernel,
                              [](const KernelContext& context, const OpArguments& arguments) {
                                auto op = arguments.as<GradientOp>();
                                const std::int64_t numbers = generalize(context, op);
                                return kind_holding(op, numbers);
                              }};
  table[OpCode::kApply] = {apply_kernel,
                           [](const KernelContext& context, const OpArguments& arguments) {
                             auto op = arguments.as<ApplyOp>();
                             generalize(op);
                             return kind_holding(op, 4 * context.layout(op.size).count);
                           }};
}

}  // namespace starling
