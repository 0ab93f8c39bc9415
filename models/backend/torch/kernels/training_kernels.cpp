#include <ATen/ATen.h>
#include <numeric>

#include "models/backend/torch/kernels/kernels.h"
#include "models/backend/torch/training/stepper.h"

namespace starling {
namespace {

constexpr const char* kWeightsDiverged = "its weights became infinite or NaN";

Stepper stepper_for(const KernelContext& context, const Calls& calls, std::vector<ApplyOp> ops,
                    std::size_t state_index) {
  const Layout& layout = context.layout(ops.front().size);
  // Weights of 16 bits are stepped in a wider copy.
  const bool is_copied = context.runtime->training_type() != calls.input(0).scalar_type();
  return {*context.runtime, layout, std::move(ops),
          is_copied ? calls.rows(0) : calls.writable_rows(0),
          calls.inputs() > state_index ? calls.writable_rows(state_index) : at::Tensor()};
}

std::vector<Outputs> finish_steps(const KernelContext& context, const Calls& calls,
                                  const Stepper& stepper,
                                  const std::vector<at::Tensor>& sums = {}) {
  std::vector<at::Tensor> results = stepper.results();
  context.divergence->require_finite(calls, results.front(), kWeightsDiverged);
  for (const at::Tensor& sum : sums) results.push_back(stored_result(context, calls, sum));
  return calls.results(results);
}

/// A hook is a user's op of flat tensors, so it takes one model at a time.
at::Tensor through_hook(const KernelContext& context, const Calls& calls,
                        const std::vector<TrainOp>& ops, const at::Tensor& weights,
                        const at::Tensor& gradient) {
  const OpCode hook = ops.front().hook;
  name_of(hook);
  std::vector<at::Tensor> rows;
  for (std::int64_t model = 0; model < gradient.size(0); ++model) {
    const OpArguments arguments(ops[model].hook_arguments);
    OpCall call{hook, &arguments, {{weights[model]}, {gradient[model]}}, calls[model].op_id};
    rows.push_back(std::any_cast<at::Tensor>(
        kernel_table().at(hook).run(context, Calls({&call, 1})).front().front()));
  }
  const at::Tensor hooked =
      (rows.size() == 1 ? rows.front() : at::stack(rows)).view(gradient.sizes());
  return with_statistics_from(trained_part(context, hooked), gradient);
}

/// Under a loss scale an overflow only skips the step. So the hook, for which it would be a
/// failure, does not see it, and the optimizer does.
at::Tensor keeping_overflows(const auto& hooked, const at::Tensor& gradient) {
  const at::Tensor is_finite = gradient.isfinite();
  const at::Tensor result = hooked(at::where(is_finite, gradient, 0));
  return at::where(is_finite, result, gradient.to(result.dtype()));
}

bool is_plain_sgd(const TrainOp& op) {
  return op.updates.rule.is_plain_sgd() && !op.has_offset && op.hook == OpCode{};
}

/// Those that take a step are the first few of all.
void add_to_sums(std::vector<at::Tensor>& sums, const std::vector<at::Tensor>& results) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (i < sums.size()) {
      sums[i].narrow(0, 0, results[i].size(0)).add_(results[i]);
    } else {
      const bool is_narrow = results[i].is_floating_point() && results[i].element_size() < 4;
      const at::ScalarType type =
          results[i].is_floating_point() ? results[i].scalar_type() : at::kLong;
      sums.push_back(results[i].to(is_narrow ? at::kFloat : type, false, /*copy=*/true));
    }
  }
}

/// The one training loop. The calls with the most steps come first.
std::vector<Outputs> train_in_order(const KernelContext& context, const Calls& calls) {
  const std::vector<TrainOp> ops = calls.all_arguments<TrainOp>();
  MinibatchSchedule schedule;
  std::vector<ApplyOp> updates;
  std::vector<Loss> losses;
  for (std::size_t member = 0; member < calls.size(); ++member) {
    schedule.add(ops[member].gradients, calls.input<SharedExamples>(1, member)->ids);
    updates.push_back(ops[member].updates);
    losses.push_back(ops[member].gradients.loss);
  }
  const TrainOp& op = ops.front();
  FunctionInputs inputs = function_inputs(context, calls, 2, losses);
  const std::size_t next = 2 + handles_of(op.gradients.loss);
  Stepper stepper = stepper_for(context, calls, std::move(updates), next + (op.has_offset ? 1 : 0));
  const bool has_hook = op.hook != OpCode{};
  const at::Tensor offsets = op.has_offset ? calls.rows(next) : at::Tensor();
  if (op.has_offset && !has_hook) stepper.add_to_gradients(offsets);
  const std::int64_t trained = context.layout(op.updates.size).trainable;
  const auto hooked = [&](const at::Tensor& gradient) {
    const auto stored = context.runtime->options().dtype();
    return through_hook(context, calls, ops, stepper.weights().to(stored), gradient.to(stored));
  };

  const std::optional<Objective>& objective = op.gradients.loss.objective;
  const std::size_t sums_given =
      objective ? published_function(objective->function)->results.size() - 1 : 0;
  std::vector<at::Tensor> sums;
  for (std::int64_t step = 0; step < schedule.steps(); ++step) {
    context.runtime->throw_if_given_up();
    const MinibatchPerModel& minibatches = schedule.at(step);
    const std::int64_t models = std::ssize(minibatches.examples);
    if (models < stepper.weights().size(0)) inputs = inputs.first(models);
    stepper.keep_stepping(models);
    const at::Tensor loss_scale = stepper.loss_scale();
    std::optional<std::vector<at::Tensor>> results;
    if (!has_hook) results = context.train->compiled().step(minibatches, stepper, inputs);
    if (!results) {
      auto [gradient, others] =
          context.train->gradient(minibatches, stepper.weights(), inputs, loss_scale);
      results = std::move(others);
      if (has_hook) {
        if (op.has_offset)
          gradient.slice(1, 0, trained).add_(offsets.narrow(0, 0, models).slice(1, 0, trained));
        gradient = loss_scale.defined() ? keeping_overflows(hooked, gradient) : hooked(gradient);
      }
      stepper.step(gradient);
    }
    results->resize(sums_given);
    add_to_sums(sums, *results);
    count_pass(context, calls, minibatches, loss_scale.defined());
  }
  return finish_steps(context, calls, stepper, sums);
}

/// Gossip takes millions of single SGD steps, each of which is shorter than setting up that loop.
/// The result is undefined for any other op.
at::Tensor try_single_step(const KernelContext& context, const Calls& calls) {
  if (!context.runtime->is_tuned()) return {};
  const auto op = calls.arguments<TrainOp>();
  if (op.gradients.batches.count != 1 || !is_plain_sgd(op) || op.gradients.loss.objective)
    return {};
  const at::Tensor& weights = calls.input(0);
  BatchReader batches(calls.input<SharedExamples>(1)->ids, op.gradients.batches);
  CompiledPasses::Step next;
  if (const OpCall* call = calls[0].next) {
    next.weights = std::any_cast<at::Tensor>(&call->inputs[0].data);
    const auto* examples = std::any_cast<SharedExamples>(&call->inputs[1].data);
    if (examples != nullptr && op.gradients.batches.per_epoch(op.gradients.examples) == 1)
      next.examples = (*examples)->ids;
  }
  at::Tensor out = calls.may_overwrite(0) ? weights : empty_on_cpu(weights);
  if (!context.train->compiled().try_descend(op, {&weights, batches.at(0)}, out, next)) return {};
  if (context.work_of(calls[0]) != nullptr)
    count_pass(context, calls, {op.gradients.size, {batches.at(0)}, {op.gradients.loss}}, false);
  context.divergence->require_finite(calls, out, kWeightsDiverged);
  return out;
}

std::vector<Outputs> train_kernel(const KernelContext& context, const Calls& calls) {
  if (calls.size() == 1) {
    at::Tensor stepped = try_single_step(context, calls);
    return stepped.defined() ? only_output(std::move(stepped)) : train_in_order(context, calls);
  }
  const std::vector<TrainOp> ops = calls.all_arguments<TrainOp>();
  std::vector<std::size_t> order(calls.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t member) { return ops[member].gradients.batches.count; });
  std::vector<OpCall> sorted;
  for (const std::size_t member : order) sorted.push_back(std::move(calls[member]));
  std::vector<Outputs> results = train_in_order(context, Calls(sorted));
  std::vector<Outputs> outputs(calls.size());
  for (std::size_t i = 0; i < order.size(); ++i) outputs[order[i]] = std::move(results[i]);
  return outputs;
}

std::vector<Outputs> gradient_kernel(const KernelContext& context, const Calls& calls) {
  MinibatchSchedule schedule;
  for (std::size_t member = 0; member < calls.size(); ++member) {
    auto op = calls.arguments<GradientOp>(member);
    op.batches.count = 1;
    schedule.add(op, calls.input<SharedExamples>(1, member)->ids);
  }
  const MinibatchPerModel& minibatches = schedule.at(0);
  const ModelPasses::Results made = context.train->gradient(
      minibatches, calls.rows(0), function_inputs(context, calls, 2, minibatches.losses));
  count_pass(context, calls, minibatches, false);
  context.divergence->require_finite(calls, made.gradient, "its gradient became infinite or NaN");
  std::vector<at::Tensor> results{made.gradient};
  for (const at::Tensor& rows : made.others) results.push_back(stored_result(context, calls, rows));
  return calls.results(results);
}

std::vector<Outputs> apply_kernel(const KernelContext& context, const Calls& calls) {
  const Layout& layout = context.layout(calls.arguments<ApplyOp>().size);
  Stepper stepper = stepper_for(context, calls, calls.all_arguments<ApplyOp>(), 2);
  const auto statistics = [&] { return stepper.weights().slice(1, layout.trainable); };
  // The gradient may be of another model, whose statistics were larger.
  const at::Tensor before = layout.has_statistics() ? statistics().clone() : at::Tensor();
  stepper.step(calls.rows(1));
  if (before.defined()) restore_negative_variances(layout, statistics(), before);
  return finish_steps(context, calls, stepper);
}

ApplyOp shared_part(ApplyOp op) {
  op.rule.lr = 0;
  op.rule.schedule = {};
  op.steps_before = 0;
  return op;
}

}  // namespace

GradientOp shared_part(const GradientOp& op) {
  GradientOp shared{
      op.size,
      {.activation_bits = op.loss.activation_bits, .activation_gain = op.loss.activation_gain}};
  if (op.loss.objective) shared.loss.objective = shared_part(*op.loss.objective);
  return shared;
}

Batching::Kind training_kind(const KernelContext& context, const GradientOp& op, OpArguments key) {
  const std::int64_t length =
      op.batches.size == kFullBatch ? op.examples : std::min(op.examples, op.batches.size);
  return {std::move(key),
          context.runtime->pass_sizes().most_trained(context.layout(op.size), op.loss, length),
          Batching::Priority::kTraining, length, op.batches.count};
}

void add_training_kernels(std::map<OpCode, Kernel>& table) {
  table[TrainOp::kOp.code] = {train_kernel, [](const KernelContext& context, const Op& given) {
                                const auto op = given.arguments.as<TrainOp>();
                                const TrainOp key{shared_part(op.gradients),
                                                  shared_part(op.updates), op.has_offset, op.hook};
                                return training_kind(context, op.gradients, OpArguments::of(key));
                              }};
  table[GradientOp::kOp.code] = {
      gradient_kernel, [](const KernelContext& context, const Op& given) {
        const auto op = given.arguments.as<GradientOp>();
        // What an objective gives besides may have a row for each example.
        const std::int64_t rows = op.loss.objective ? op.batches.examples_seen(op.examples) : 0;
        return training_kind(context, op, OpArguments::of(std::pair(shared_part(op), rows)));
      }};
  table[ApplyOp::kOp.code] = {apply_kernel, [](const KernelContext& context, const Op& given) {
                                const auto op = given.arguments.as<ApplyOp>();
                                return context.kind_holding(shared_part(op),
                                                            12 * context.layout(op.size).count);
                              }};
}

void count_pass(const KernelContext& context, const Calls& calls,
                const MinibatchPerModel& minibatches, bool scales_loss) {
  if (context.work_of(calls[0]) == nullptr) return;
  const Loss& loss = minibatches.losses.front();
  const Work each = context.train->shortfall(minibatches.size, loss, scales_loss);
  for (const auto& models : context.train->passes_for(minibatches.size, minibatches.examples, loss,
                                                      SharedPass::kGradients)) {
    std::map<WorkCounter*, Work> parts;
    std::int64_t length = 0;
    for (const std::size_t model : models) {
      Work& part = parts[context.work_of(calls[model])];
      ++part.steps;
      part.examples += std::ssize(minibatches.examples[model]);
      part.flops += context.train->flops_of_step(minibatches.size, loss,
                                                 std::ssize(minibatches.examples[model]));
      length = std::max(length, std::ssize(minibatches.examples[model]));
    }
    for (auto& [counter, part] : parts) {
      const auto examples = static_cast<double>(part.examples);
      part.passes = 1;
      part.steps_of_other_runs = std::ssize(models) - part.steps;
      part.padding = (part.steps * length) - part.examples;
      for (const auto& [obstacle, flops] : each.untuned_flops)
        part.untuned_flops[obstacle] = examples * flops;
      part.unbatched = each.unbatched;
      counter->add(part);
    }
  }
}

}  // namespace starling
