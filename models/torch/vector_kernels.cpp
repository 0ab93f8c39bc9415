#include <ATen/ATen.h>
#include <cmath>
#include <numbers>
#include "models/cpu/kernels.h"
#include "models/torch/kernels.h"

namespace starling {
namespace {

constexpr std::size_t kMostTermsAddedInTurn = 4;

/// One op's inputs as the rows of a matrix.
at::Tensor inputs_as_rows(const KernelContext& context, const Calls& calls) {
  std::vector<at::Tensor> all;
  for (std::size_t index = 0; index < calls.inputs(); ++index) all.push_back(calls.input(index));
  return at::stack(all).to(context.runtime->arithmetic());
}

std::vector<Outputs> combine_kernel(const KernelContext& context, const Calls& calls) {
  const std::vector<double> coefficients = calls.arguments<CombineOp>().coefficients;
  const Runtime& runtime = *context.runtime;
  if (runtime.is_batched() && coefficients.size() > kMostTermsAddedInTurn) {
    return calls.results({runtime.upload(coefficients, runtime.arithmetic())
                              .unsqueeze(0)
                              .mm(inputs_as_rows(context, calls))
                              .to(runtime.options())});
  }
  if (runtime.is_tuned() && coefficients.size() == 2) {  // The commonest, in one pass.
    const at::Tensor sum = calls.may_overwrite(0) || calls.may_overwrite(1)
                               ? calls.input(calls.may_overwrite(0) ? 0 : 1)
                               : at::empty_like(calls.input(0));
    with_numbers(sum, [&]<class T>(T* out) {
      cpu_kernels<T>().mix(T(coefficients[0]), calls.input(0).data_ptr<T>(), T(coefficients[1]),
                           calls.input(1).data_ptr<T>(), sum.numel(), out);
    });
    return {{sum}};
  }
  const at::Tensor first = calls.rows(0).to(runtime.arithmetic());
  const at::Tensor sum =
      calls.may_overwrite(0) ? first.mul_(coefficients[0]) : first.mul(coefficients[0]);
  for (std::size_t i = 1; i < coefficients.size(); ++i) sum.add_(calls.rows(i), coefficients[i]);
  return calls.results({sum.to(runtime.options())});
}

std::vector<Outputs> aggregate_kernel(const KernelContext& context, const Calls& calls) {
  const auto rule = calls.arguments<AggregationRule>();
  const at::Tensor all = inputs_as_rows(context, calls);
  const std::int64_t count = all.size(0);
  // The slack keeps a share such as 0.29 of 100 from rounding down to 28.
  const auto suspect = static_cast<std::int64_t>((rule.share * static_cast<double>(count)) + 1e-9);
  at::Tensor result;
  if (rule.kind == AggregationRule::Kind::kKrum) {
    std::vector<at::Tensor> distances;
    for (const at::Tensor& row : all.unbind()) distances.push_back((all - row).square_().sum(1));
    // The nearest to each is itself, at no distance.
    const at::Tensor nearest = std::get<0>(at::stack(distances).sort(1))
                                   .narrow(1, 1, std::max<std::int64_t>(count - suspect - 2, 1));
    result = all.index_select(0, nearest.sum(1).argmin().view(1));
  } else {
    const std::int64_t trimmed = std::min(suspect, (count - 1) / 2);
    result = std::get<0>(all.sort(0))
                 .narrow(0, trimmed, count - (2 * trimmed))
                 .mean(0, /*keepdim=*/true);
  }
  return calls.results({result.to(context.runtime->options())});
}

std::vector<Outputs> divide_kernel(const KernelContext& /*context*/, const Calls& calls) {
  return calls.results({calls.rows(0).div(calls.rows(1)).masked_fill_(calls.rows(1).eq(0), 0)});
}

std::vector<Outputs> noise_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<NoiseOp>();
  const Runtime& runtime = *context.runtime;
  const at::Tensor key = runtime.upload(std::vector{static_cast<std::int64_t>(op.key)}, at::kLong);
  const std::int64_t count = context.layout(op.size).trainable;
  const at::Tensor radius =
      runtime.uniform(key, 0, count).neg_().log1p_().mul_(-2).sqrt_();  // Box and Muller.
  const at::Tensor noisy = calls.writable_rows(0);
  noisy.slice(1, 0, count)
      .add_(radius * runtime.uniform(key, 1, count).mul_(2 * std::numbers::pi).cos_(),
            op.deviation);
  return calls.results({noisy});
}

}  // namespace

void add_vector_kernels(std::map<OpCode, Kernel>& table) {
  table[OpCode::kCombine] = {combine_kernel,
                             [](const KernelContext& context, const OpArguments& arguments) {
                               const auto op = arguments.as<CombineOp>();
                               return op.coefficients.size() > kMostTermsAddedInTurn
                                          ? Batching::Kind{}
                                          : kind_holding(op, 3 * context.layout(op.size).count);
                             }};
  table[OpCode::kAggregate] = {aggregate_kernel};
  table[OpCode::kDivide] = {divide_kernel};
  table[OpCode::kNoise] = {noise_kernel};
}

}  // namespace starling
