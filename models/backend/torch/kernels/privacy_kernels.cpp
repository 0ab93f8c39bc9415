#include <ATen/ATen.h>
#include "models/backend/torch/kernels/kernels.h"
#include "models/backend/torch/runtime/keyed_draws.h"
#include "models/keyed_streams.h"
#include "models/privacy/accountant.h"
#include "sim/io/strings.h"

namespace starling {
namespace protection {
namespace {

constexpr std::int64_t kModulus = std::int64_t{1} << 32U;

/// Of the draws for dropout and augmentation. It does not depend on who else is in the sample.
std::int64_t key_of_example(const ClippedGradientsOp& op, ExampleId example) {
  return static_cast<std::int64_t>(subkey(op.key, example));
}

/// Each example counts as a model of its own, and all of those share one pass.
at::Tensor clipped_sum_by_autograd(const KernelContext& context, const ClippedGradientsOp& op,
                                   const at::Tensor& weights, const FunctionInputs& inputs,
                                   const ExampleIds& sample) {
  const std::size_t most =
      context.runtime->pass_sizes().most_clipped(context.layout(op.size), op.loss);
  at::Tensor sum = at::zeros_like(weights);
  for (std::size_t first = 0; first < sample.size(); first += most) {
    MinibatchPerModel singles{op.size};
    for (const ExampleId& example :
         std::span(sample).subspan(first, std::min(most, sample.size() - first))) {
      singles.examples.emplace_back(&example, 1);
      singles.losses.push_back(op.loss);
      singles.keys.push_back(key_of_example(op, example));
    }
    const at::Tensor gradients = context.train->gradient_of_each(singles, weights, inputs);
    const at::Tensor factors =
        gradients.square().sum(1).sqrt_().div_(op.limit).clamp_min_(1).reciprocal_();
    // A GPU may round the factors of a matrix product up, which would lengthen a clipped gradient.
    sum.add_(gradients.mul_(factors.unsqueeze(1)).sum(0));
  }
  return sum;
}

/// Each example's loss is computed alone, so a term over several, or a weighted mean, would vanish
/// without a word. A loss that draws cannot be compared, and passes.
void require_mean_of_examples(const KernelContext& context, const ClippedGradientsOp& op,
                              const at::Tensor& weights, const FunctionInputs& inputs,
                              const ExampleIds& own) {
  const FunctionPasses& functions = context.train->functions();
  const TaskKind task = context.problem->data->task;
  // For these two, a mean over targets is known to become one for each example.
  if (task == TaskKind::kNextToken || task == TaskKind::kCustom || own.size() < 2 ||
      !functions.is_among_first_uses(*op.loss.objective))
    return;
  constexpr std::size_t kExamples = 8;
  ExampleIds few;
  for (std::size_t i = 0; i < std::min(kExamples, own.size()); ++i)
    few.push_back(own[i * own.size() / std::min(kExamples, own.size())]);
  const bool is_in_python = !functions.linked(*op.loss.objective, true).program.why_eager().empty();
  const auto outcome = [&](std::span<const ExampleId> examples, std::int64_t key) {
    const MinibatchPerModel batch{op.size, {examples}, {op.loss}, {key}};
    // Evaluation has no dropout, but code in Python may need its gradients.
    const FunctionPasses::Pass pass = functions.pass_on(batch, weights, inputs, is_in_python);
    return (is_in_python ? functions.gradient(pass, inputs, {}).gradient
                         : functions.results(pass, inputs, false).front())
        .to(at::kDouble);
  };
  const at::Tensor together = outcome(few, 0);
  if (!together.equal(outcome(few, 1))) return;
  at::Tensor apart = at::zeros_like(together);
  for (const ExampleId& example : few) apart += outcome({&example, 1}, 0) / std::ssize(few);
  const double tolerance = weights.element_size() < 4 ? 0.05 : 1e-3;
  if (Runtime::to_host((apart - together).norm() <= (tolerance * together.norm()) + 1e-6).front() ==
      0)
    throw std::invalid_argument(
        "its loss is not the mean of a loss for each example, as with class weights, a sum, or a "
        "term that compares examples. Privacy for examples takes each alone, and so would train on "
        "another loss. Write it as such a mean, or use privacy for clients");
}

std::vector<Outputs> clipped_gradients_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<ClippedGradientsOp>();
  const ExampleIds sample = poisson_sample(op, calls.input<SharedExamples>(1)->ids);
  const at::Tensor weights = context.runtime->for_training(calls.rows(0));
  const FunctionInputs inputs = function_inputs(context, calls, 2, {op.loss});
  if (op.loss.objective)
    require_mean_of_examples(context, op, weights, inputs, calls.input<SharedExamples>(1)->ids);
  std::vector<std::int64_t> keys;
  for (const ExampleId example : sample) keys.push_back(key_of_example(op, example));
  const std::optional<at::Tensor> compiled = context.train->compiled().clipped_sum(
      op.size, op.loss, weights, inputs, sample, keys, op.limit);
  const at::Tensor sum =
      compiled ? *compiled : clipped_sum_by_autograd(context, op, weights, inputs, sample);
  if (WorkCounter* counter = context.work_of(calls[0])) {
    const double flops =
        static_cast<double>(sample.size()) * context.train->flops_of_step(op.size, op.loss, 1);
    const std::int64_t steps = op.first == 0 ? 1 : 0;
    Work work{.steps = steps, .passes = steps, .examples = std::ssize(sample), .flops = flops};
    for (const auto& [obstacle, each] :
         context.train->shortfall(op.size, op.loss, false).untuned_flops) {
      if (!sample.empty()) work.untuned_flops[obstacle] = each * static_cast<double>(sample.size());
    }
    counter->add(work);
  }
  context.divergence->require_finite(calls, sum, "its gradient became infinite or NaN");
  return calls.results({sum.to(context.runtime->options())});
}

/// The streams depend only on their keys, so the host makes them without seeing the numbers. It may
/// overwrite those.
at::Tensor with_masks(const at::Tensor& whole_numbers, const Masks& masks) {
  at::Tensor sums =
      whole_numbers.is_cpu() ? whole_numbers : at::zeros(whole_numbers.sizes(), at::kLong);
  cpu_kernels<float>().messages.add_masks(sums.data_ptr<std::int64_t>(), sums.numel(), masks.added,
                                          masks.subtracted);
  if (whole_numbers.is_cpu()) return sums;
  const std::int64_t* first = sums.const_data_ptr<std::int64_t>();
  return (whole_numbers + Runtime::upload_to(whole_numbers.device(),
                                             std::vector(first, first + sums.numel()), at::kLong))
      .bitwise_and_(kModulus - 1);
}

void require_within(const Runtime& runtime, const at::Tensor& numbers, double range) {
  const double largest = runtime.is_tuned() ? largest_magnitude(runtime, numbers)
                                            : Runtime::to_host(numbers.abs().amax(1)).front();
  if (largest <= range || !std::isfinite(largest)) return;
  throw std::invalid_argument(
      text("its change has a number of size {:.3g}, but secure aggregation takes only those up to "
           "{}. Raise strategy.secure_aggregation.range",
           largest, range));
}

at::Tensor as_whole_numbers(const Runtime& runtime, const at::Tensor& row, const Masking& masking) {
  const auto key = static_cast<std::int64_t>(masking.rounding_key);
  if (runtime.is_tuned()) {
    at::Tensor whole = at::empty(row.sizes(), at::kLong);
    with_numbers(row, [&]<class T>(T* numbers) {
      cpu_kernels<T>().messages.to_whole_numbers(
          numbers, {keyed_state(key, 0, 0), detail::kGoldenGamma, row.numel()},
          !masking.rounds_towards_zero, masking.range, masking.scale,
          whole.data_ptr<std::int64_t>());
    });
    return whole;
  }
  const at::Tensor scaled =
      row.to(at::kDouble).clamp(-masking.range, masking.range).mul_(masking.scale);
  if (!masking.rounds_towards_zero)
    scaled
        .add_(keyed_uniform(runtime.upload(std::vector{key}, at::kLong), 0, scaled.numel(),
                            at::kDouble))
        .floor_();
  return scaled.to(at::kLong);
}

std::vector<Outputs> count_beyond_kernel(const KernelContext& /*context*/, const Calls& calls) {
  const double range = calls.arguments<CountBeyondOp>().range;
  return {{Runtime::to_host(calls.rows(0).abs().gt(range).sum(1).to(at::kDouble))}};
}

std::vector<Outputs> mask_kernel(const KernelContext& context, const Calls& calls) {
  const Runtime& runtime = *context.runtime;
  const Masking masking = calls.arguments<MaskOp>().masking;
  context.divergence->require_finite(calls, calls.rows(0), "its message is not finite");
  if (!masking.cuts_off) require_within(runtime, calls.rows(0), masking.range);
  return calls.results(
      {with_masks(as_whole_numbers(runtime, calls.rows(0), masking), masking.masks)});
}

std::vector<Outputs> masked_sum_kernel(const KernelContext& /*context*/, const Calls& calls) {
  return calls.results({calls.writable_rows(0).add_(calls.rows(1)).bitwise_and_(kModulus - 1)});
}

std::vector<Outputs> unmask_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<UnmaskOp>();
  const at::Tensor shifted = with_masks(calls.rows(0) + (kModulus / 2), op.masks);
  return calls.results(
      {shifted.sub_(kModulus / 2).to(at::kDouble).mul_(op.factor).to(context.runtime->options())});
}

}  // namespace
}  // namespace protection

void add_privacy_kernels(std::map<OpCode, Kernel>& table) {
  using namespace protection;
  table[ClippedGradientsOp::kOp.code] = {clipped_gradients_kernel};
  table[CountBeyondOp::kOp.code] = {count_beyond_kernel};
  table[MaskOp::kOp.code] = {mask_kernel};
  table[MaskedSumOp::kOp.code] = {masked_sum_kernel};
  table[UnmaskOp::kOp.code] = {unmask_kernel};
}

}  // namespace starling
