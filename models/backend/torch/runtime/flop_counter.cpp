#include "models/backend/torch/runtime/flop_counter.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>
#include <map>
#include <utility>

namespace starling {
namespace {

/// No tensor has this key, so only a thread that includes it reaches the kernels below.
constexpr c10::DispatchKey kCountingKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

thread_local std::int64_t flops_of_thread = 0;

using Arguments = c10::ArrayRef<c10::IValue>;
/// The multiply-adds of an op, from its arguments and its first result.
using Formula = std::int64_t (*)(Arguments, const c10::IValue& result);

template <std::size_t Left>
std::int64_t of_product(Arguments given, const c10::IValue& result) {
  return result.toTensor().numel() * given[Left].toTensor().size(-1);
}

std::int64_t of_filters(const at::Tensor& input, const at::Tensor& filters,
                        const at::Tensor& output, bool is_transposed) {
  return (is_transposed ? input : output).numel() * filters.numel() / filters.size(0);
}

std::int64_t of_convolution(Arguments given, const c10::IValue& result) {
  return of_filters(given[0].toTensor(), given[1].toTensor(), result.toTensor(), given[6].toBool());
}

std::int64_t of_convolution_backward(Arguments given, const c10::IValue& /*result*/) {
  const c10::List<bool> wanted = given[10].toBoolList();
  return ((wanted[0] ? 1 : 0) + (wanted[1] ? 1 : 0)) *
         of_filters(given[1].toTensor(), given[2].toTensor(), given[0].toTensor(),
                    given[7].toBool());
}

/// The arguments from `Query` on are the query, the key and the value.
template <std::size_t Query, int Passes>
std::int64_t of_attention(Arguments given, const c10::IValue& /*result*/) {
  const at::Tensor& query = given[Query].toTensor();
  const at::Tensor& value = given[Query + 2].toTensor();
  return Passes * query.numel() / query.size(-1) * value.size(-2) *
         (query.size(-1) + value.size(-1));
}

/// Every step of every sequence meets each matrix once.
template <int Passes>
std::int64_t of_recurrence(Arguments given, const c10::IValue& /*result*/) {
  std::int64_t weights = 0;
  if (given[1].isTensorList()) {
    for (const at::Tensor& each : given[1].toTensorVector())
      weights += each.dim() == 2 ? each.numel() : 0;
  } else {
    weights = given[1].toTensor().numel() + given[2].toTensor().numel();
  }
  return Passes * weights * given[0].toTensor().numel() / given[0].toTensor().size(-1);
}

const std::map<std::string, Formula, std::less<>>& formulas() {
  static const std::map<std::string, Formula, std::less<>> all{
      {"aten::mm", of_product<0>},
      {"aten::bmm", of_product<0>},
      {"aten::addmm", of_product<1>},
      {"aten::baddbmm", of_product<1>},
      {"aten::convolution", of_convolution},
      {"aten::convolution_backward", of_convolution_backward},
      {"aten::_scaled_dot_product_flash_attention_for_cpu", of_attention<0, 1>},
      {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", of_attention<1, 2>},
      {"aten::_scaled_dot_product_flash_attention", of_attention<0, 1>},
      {"aten::_scaled_dot_product_flash_attention_backward", of_attention<1, 2>},
      {"aten::_scaled_dot_product_efficient_attention", of_attention<0, 1>},
      {"aten::_scaled_dot_product_efficient_attention_backward", of_attention<1, 2>},
      {"aten::mkldnn_rnn_layer", of_recurrence<1>},
      {"aten::mkldnn_rnn_layer_backward", of_recurrence<2>},
      {"aten::_cudnn_rnn", of_recurrence<1>},
      {"aten::_cudnn_rnn_backward", of_recurrence<2>}};
  return all;
}

void count_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Arguments last = torch::jit::last(*stack, op.schema().arguments().size());
  const std::vector<c10::IValue> given(last.begin(), last.end());
  const c10::impl::ExcludeDispatchKeyGuard once(kCountingKey);
  op.callBoxed(stack);
  flops_of_thread += flops_of_call(op.schema().name(), given,
                                   torch::jit::last(*stack, op.schema().returns().size()));
}

/// It registers the kernels when they are first needed, which spares most runs the time.
c10::DispatchKey counting_key() {
  [[maybe_unused]] static const bool is_registered = [] {
    // They are never freed, since LibTorch's dispatcher may be gone by then.
    auto* others = new torch::Library(torch::Library::IMPL, "_", kCountingKey, __FILE__, __LINE__);
    others->fallback(torch::CppFunction::makeFallthrough());
    auto* counted =
        new torch::Library(torch::Library::IMPL, "aten", kCountingKey, __FILE__, __LINE__);
    for (const auto& [name, formula] : formulas())
      counted->impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<count_and_call>());
    return true;
  }();
  return kCountingKey;
}

}  // namespace

std::int64_t flops_of_call(const std::string& op, Arguments arguments, Arguments results) {
  const auto formula = formulas().find(op);
  return formula == formulas().end() ? 0 : 2 * formula->second(arguments, results.front());
}

FlopCounter::FlopCounter() : watching_(counting_key()), taken_(flops_of_thread) {}

std::int64_t FlopCounter::take() {
  return flops_of_thread - std::exchange(taken_, flops_of_thread);
}

}  // namespace starling
