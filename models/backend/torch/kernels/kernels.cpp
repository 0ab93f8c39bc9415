#include "models/backend/torch/kernels/kernels.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ops/cat.h>
#include <cmath>

#include "models/backend/cpu/kernels.h"
#include "models/torch/extension.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

Kernel kernel_from(std::string_view name, TensorOp op, bool moves_statistics = false) {
  // A DivergenceWatch keeps only a pointer to the cause, and the table of kernels outlives it.
  return {
      [op = std::move(op), moves_statistics, cause = text("its op {} gave infinity or NaN", name)](
          const KernelContext& context, const Calls& calls) {
        std::vector<at::Tensor> inputs;
        for (std::size_t index = 0; index < calls.inputs(); ++index)
          inputs.push_back(moves_statistics ? calls.input(index)
                                            : trained_part(context, calls.input(index)));
        // A copy, since the result may be one of the inputs and will later be overwritten.
        at::Tensor result = op(inputs, *calls[0].arguments)
                                .reshape({1, -1})
                                .to(context.runtime->options(), false, /*copy=*/true);
        context.divergence->require_finite(calls, result, cause.c_str());
        const auto like = std::ranges::find(inputs, result.numel(), &at::Tensor::numel);
        if (like != inputs.end() && !moves_statistics)
          result = with_statistics_from(result, calls.rows(like - inputs.begin()));
        return calls.results({result});
      }};
}

/// Ops that have a kernel of their own then replace theirs.
template <class... Ops>
void add_stated_kernels(std::map<OpCode, Kernel>& table, OpList<Ops...> /*ops*/) {
  (table.emplace(Ops::kOp.code,
                 kernel_from(Ops::kOp.name, detail::tensor_op_of<Ops>(), MovesStatistics<Ops>)),
   ...);
}

}  // namespace

double largest_magnitude(const Runtime& runtime, const at::Tensor& rows) {
  if (runtime.is_tuned_in_bfloat16() && rows.scalar_type() == at::kBFloat16)
    return cpu_kernels<float>().bfloat16.largest_magnitude(bits_of(rows), rows.numel());
  if (!runtime.is_tuned()) return rows.abs().max().item<double>();
  return with_numbers(rows, [&]<class T>(T* numbers) -> double {
    return cpu_kernels<T>().largest_magnitude(numbers, rows.numel());
  });
}

at::Tensor empty_on_cpu(const at::Tensor& like) {
  return at::detail::empty_cpu(like.sizes(), like.scalar_type());
}

at::Tensor Calls::rows(std::size_t index) const {
  if (size() == 1) return input(index).unsqueeze(0);
  std::vector<at::Tensor> all;
  for (std::size_t member = 0; member < size(); ++member) all.push_back(input(index, member));
  return at::stack(all);
}

at::Tensor Calls::writable_rows(std::size_t index) const {
  return may_overwrite(index) ? rows(index) : rows(index).clone();
}

std::vector<Outputs> Calls::results(const std::vector<at::Tensor>& matrices) const {
  std::vector<Outputs> outputs(size());
  for (const at::Tensor& matrix : matrices) {
    if (!matrix.defined()) continue;
    if (size() == 1) {
      outputs.front().emplace_back(matrix.view(-1).variable_data());
      continue;
    }
    // Copies, since one row that lived long would keep the whole matrix in memory.
    std::vector<at::Tensor> copies;
    for (Outputs& output : outputs)
      output.emplace_back(copies.emplace_back(at::empty({matrix.size(1)}, matrix.options())));
    at::_foreach_copy_(copies, matrix.unbind());
  }
  return outputs;
}

void DivergenceWatch::require_finite(const Calls& calls, const at::Tensor& rows,
                                     const char* cause) {
  if (runtime_->runs_in_windows()) {
    magnitudes_.push_back(rows.abs().amax(1).to(at::kDouble));
    for (std::size_t member = 0; member < calls.size(); ++member)
      watched_ops_.emplace_back(calls[member].op_id, cause);
    return;
  }
  if (!std::isfinite(largest_magnitude(*runtime_, rows))) throw Diverged(cause);
}

void DivergenceWatch::report(const OpCall& call, const char* cause) {
  if (!runtime_->runs_in_windows()) throw Diverged(cause);
  found_.emplace(call.op_id, cause);
}

std::map<std::uint64_t, std::string> DivergenceWatch::settle() {
  const auto ops = std::exchange(watched_ops_, {});
  auto found = std::exchange(found_, {});
  if (ops.empty()) return found;
  const std::vector<double> largest = Runtime::to_host(at::cat(std::exchange(magnitudes_, {})));
  for (std::size_t i = 0; i < ops.size(); ++i) {
    if (!std::isfinite(largest[i])) found.emplace(ops[i]);
  }
  return found;
}

std::map<OpCode, Kernel>& kernel_table() {
  static std::map<OpCode, Kernel> table = [] {
    std::map<OpCode, Kernel> built_in;
    add_stated_kernels(built_in, kBuiltinOps);
    add_start_kernels(built_in);
    add_training_kernels(built_in);
    add_evaluation_kernels(built_in);
    add_vector_kernels(built_in);
    add_aggregation_kernel(built_in);
    add_sub_model_kernels(built_in);
    add_message_kernels(built_in);
    add_privacy_kernels(built_in);
    add_function_kernels(built_in);
    add_eager_fit_kernel(built_in);
    return built_in;
  }();
  return table;
}

void detail::register_op(const OpName& name, TensorOp op, bool moves_statistics) {
  op_table().add(name);
  kernel_table()[name.code] = kernel_from(name.name, std::move(op), moves_statistics);
}

at::Tensor trained_part(const KernelContext& context, const at::Tensor& vectors) {
  const Architecture& architecture = context.problem->architecture;
  for (int size = architecture.last_size(); size > 0; --size) {
    const Layout& layout = architecture.at(size);
    if (layout.has_statistics() && vectors.size(-1) == layout.count)
      return vectors.narrow(-1, 0, layout.trainable);
  }
  return vectors;
}

at::Tensor with_statistics_from(const at::Tensor& trained, const at::Tensor& source) {
  if (trained.size(1) >= source.size(1)) return trained;
  return at::cat({trained, source.slice(1, trained.size(1)).to(trained.dtype())}, 1);
}

void restore_negative_variances(const Layout& layout, const at::Tensor& statistics,
                                const at::Tensor& before) {
  const at::Tensor restored = before.to(statistics.dtype()).where(statistics < 0, statistics);
  for (const Block& block : layout.blocks) {
    if (block.offset < layout.trainable || !block.name.ends_with("running_var")) continue;
    const std::int64_t first = block.offset - layout.trainable;
    statistics.narrow(1, first, block.count()).copy_(restored.narrow(1, first, block.count()));
  }
}

}  // namespace starling
