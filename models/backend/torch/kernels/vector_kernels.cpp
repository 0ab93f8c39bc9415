#include <ATen/ATen.h>
#include <numbers>
#include "models/backend/cpu/kernels.h"
#include "models/backend/torch/kernels/kernels.h"
#include "models/backend/torch/runtime/keyed_draws.h"
#include "models/backend/torch/runtime/per_model.h"
#include "models/keyed_streams.h"

namespace starling {
namespace {

constexpr std::size_t kMostTermsAddedInTurn = 4;

/// Some of one op's inputs as the rows of a matrix.
at::Tensor inputs_as_rows(const KernelContext& context, const Calls& calls, std::size_t first,
                          std::size_t count) {
  std::vector<at::Tensor> all;
  for (std::size_t index = first; index < first + count; ++index) all.push_back(calls.input(index));
  return at::stack(all).to(context.runtime->arithmetic());
}

/// One long sum as matrix products, of as many terms at a time as there is room for.
at::Tensor sum_by_products(const KernelContext& context, const Calls& calls, const CombineOp& op) {
  const Runtime& runtime = *context.runtime;
  const at::Tensor factors = runtime.upload(op.coefficients, runtime.arithmetic()).unsqueeze(0);
  const std::size_t most = runtime.pass_sizes().most_ops(2 * context.layout(op.size).count);
  at::Tensor sum;
  for (std::size_t first = 0; first < calls.inputs(); first += most) {
    const at::Tensor terms =
        inputs_as_rows(context, calls, first, std::min(most, calls.inputs() - first));
    const at::Tensor part =
        factors.narrow(1, static_cast<std::int64_t>(first), terms.size(0)).mm(terms);
    sum = sum.defined() ? sum.add_(part) : part;
  }
  return sum;
}

/// It may overwrite an input.
at::Tensor sum_of_terms(const KernelContext& context, const Calls& calls,
                        const std::vector<CombineOp>& ops) {
  const std::vector<double>& coefficients = ops.front().coefficients;
  const Runtime& runtime = *context.runtime;
  if (runtime.is_batched() && coefficients.size() > kMostTermsAddedInTurn)
    return sum_by_products(context, calls, ops.front()).to(runtime.options());
  // The commonest, in one pass.
  if ((runtime.is_tuned() || runtime.is_tuned_in_bfloat16()) && coefficients.size() == 2) {
    at::Tensor sum = calls.may_overwrite(0) || calls.may_overwrite(1)
                         ? calls.input(calls.may_overwrite(0) ? 0 : 1)
                         : empty_on_cpu(calls.input(0));
    if (runtime.is_tuned_in_bfloat16()) {
      cpu_kernels<float>().bfloat16.mix(
          static_cast<float>(coefficients[0]), bits_of(calls.input(0)),
          static_cast<float>(coefficients[1]), bits_of(calls.input(1)), sum.numel(), bits_of(sum));
      return sum;
    }
    with_numbers(sum, [&]<class T>(T* out) {
      cpu_kernels<T>().mix(T(coefficients[0]), calls.input(0).data_ptr<T>(), T(coefficients[1]),
                           calls.input(1).data_ptr<T>(), sum.numel(), out);
    });
    return sum;
  }
  const auto factors = [&](std::size_t term) {
    return PerModel(runtime, std::ssize(ops),
                    [&](std::int64_t member) { return ops[member].coefficients[term]; });
  };
  const at::Tensor first = calls.rows(0).to(runtime.arithmetic());
  const at::Tensor sum =
      calls.may_overwrite(0) ? factors(0).multiply(first) : factors(0).times(first);
  for (std::size_t term = 1; term < coefficients.size(); ++term)
    factors(term).add_times(sum, calls.rows(term));
  return sum.to(runtime.options());
}

/// The running statistics of each op's sum, with one row for each.
at::Tensor statistics_of_sum(const KernelContext& context, const Calls& calls,
                             const std::vector<CombineOp>& ops) {
  const Runtime& runtime = *context.runtime;
  const Layout& layout = context.layout(ops.front().size);
  std::vector<at::Tensor> tails;
  std::vector<double> factors;
  bool has_changes = false;
  for (std::size_t member = 0; member < ops.size(); ++member) {
    for (std::size_t term = 0; term < calls.inputs(); ++term) {
      tails.push_back(calls.input(term, member).slice(0, layout.trainable));
      factors.insert(factors.end(), {ops[member].of_models[term], ops[member].of_changes[term]});
      has_changes = has_changes || factors.back() != 0;
    }
  }
  const std::int64_t members = std::ssize(ops);
  const at::Tensor terms =
      at::stack(tails).to(runtime.arithmetic()).view({members, -1, 1, tails.front().numel()});
  const at::Tensor sums =
      (terms * runtime.upload(factors, runtime.arithmetic()).view({members, -1, 2, 1})).sum(1);
  at::Tensor statistics = sums.sum(1);
  if (has_changes) restore_negative_variances(layout, statistics, sums.select(1, 0));
  return statistics;
}

std::vector<Outputs> combine_kernel(const KernelContext& context, const Calls& calls) {
  const std::vector<CombineOp> ops = calls.all_arguments<CombineOp>();
  const at::Tensor statistics =
      ops.front().of_models.empty() ? at::Tensor() : statistics_of_sum(context, calls, ops);
  at::Tensor sum = sum_of_terms(context, calls, ops);
  if (statistics.defined())
    sum.view({std::ssize(ops), -1})
        .slice(1, context.layout(ops.front().size).trainable)
        .copy_(statistics);
  return sum.dim() == 1 ? only_output(std::move(sum)) : calls.results({sum});
}

std::vector<Outputs> replace_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<ReplaceOp>();
  const at::Tensor result = calls.writable_rows(0);
  const at::Tensor source = calls.rows(1);
  for (const auto& [offset, count] : op.stretches)
    result.narrow(1, offset, count).copy_(source.narrow(1, offset, count));
  context.divergence->require_finite(calls, result, "its op replace gave infinity or NaN");
  return calls.results({result});
}

std::vector<Outputs> statistics_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<StatisticsOp>();
  const Layout& layout = context.layout(op.size);
  const at::Tensor result = calls.writable_rows(0);
  if (calls.inputs() > 1)
    result.slice(1, layout.trainable).copy_(calls.rows(1).slice(1, layout.trainable));
  for (const Block& block : layout.blocks) {
    if (op.floors_variances && block.offset >= layout.trainable &&
        block.name.ends_with("running_var"))
      result.narrow(1, block.offset, block.count()).clamp_min_(0);
  }
  return calls.results({result});
}

std::vector<Outputs> noise_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<NoiseOp>();
  const Runtime& runtime = *context.runtime;
  std::vector<std::int64_t> keys;
  for (const NoiseOp& each : calls.all_arguments<NoiseOp>())
    keys.push_back(static_cast<std::int64_t>(each.key));
  const std::int64_t count = context.layout(op.size).trainable;
  const at::Tensor noisy = calls.writable_rows(0);
  if (runtime.is_tuned()) {
    const auto draws = [&](std::int64_t stream) {
      return DrawRun{keyed_state(keys.front(), stream, 0), detail::kGoldenGamma, count};
    };
    with_numbers(noisy, [&]<class T>(T* numbers) {
      cpu_kernels<T>().messages.add_noise(numbers, draws(0), draws(1),
                                          op.has_full_precision ? 53 : 24, op.deviation);
    });
    return calls.results({noisy});
  }
  const auto uniform = [&, sent = runtime.upload(keys, at::kLong)](std::int64_t stream) {
    if (op.has_full_precision) return keyed_uniform_of_53_bits(sent, stream, count);
    return keyed_uniform(sent, stream, count, runtime.arithmetic());
  };
  const at::Tensor radius = uniform(0).neg_().log1p_().mul_(-2).sqrt_();  // Box and Muller.
  PerModel(runtime, 1, [&](std::int64_t /*model*/) {
    return op.deviation;
  }).add_times(noisy.slice(1, 0, count), radius * uniform(1).mul_(2 * std::numbers::pi).cos_());
  return calls.results({noisy});
}

}  // namespace

void add_vector_kernels(std::map<OpCode, Kernel>& table) {
  table[CombineOp::kOp.code] = {combine_kernel, [](const KernelContext& context, const Op& given) {
                                  const auto op = given.arguments.as<CombineOp>();
                                  const int size = op.size;
                                  const std::pair key(size, op.of_models.empty());
                                  return given.inputs.size() > kMostTermsAddedInTurn
                                             ? Batching::Kind{}
                                             : context.kind_holding(key,
                                                                    4 * context.layout(size).count);
                                }};
  table[ReplaceOp::kOp.code] = {replace_kernel};
  table[StatisticsOp::kOp.code] = {
      statistics_kernel, [](const KernelContext& context, const Op& given) {
        const auto op = given.arguments.as<StatisticsOp>();
        return context.kind_holding(op, 4 * context.layout(op.size).count);
      }};
  table[NoiseOp::kOp.code] = {noise_kernel, [](const KernelContext& context, const Op& given) {
                                auto op = given.arguments.as<NoiseOp>();
                                op.key = 0;
                                return context.kind_holding(op, 10 * context.layout(op.size).count);
                              }};
}

}  // namespace starling
