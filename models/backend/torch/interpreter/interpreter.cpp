#include "models/backend/torch/interpreter/interpreter.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <ranges>
#include "sim/io/strings.h"

namespace starling {
namespace {

/// vmap warns when it has no rule for an op, and then runs the op model by model.
class FallbackListener final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("batching rule") == std::string::npos) {
      WarningHandler::process(warning);
    } else {
      has_heard = true;
    }
  }

  bool has_heard = false;
};

/// The same argument or result, with `change` applied to each of its tensors.
template <class Change>
c10::IValue with_tensors(const c10::IValue& given, const Change& change) {
  if (given.isTensor()) return given.toTensor().defined() ? change(given.toTensor()) : given;
  if (!given.isList() || given.isIntList()) return given;
  c10::impl::GenericList list = given.toList().copy();
  for (std::size_t i = 0; i < list.size(); ++i) list.set(i, with_tensors(list.get(i), change));
  return list;
}

/// Joins what each model got for one result.
c10::IValue of_all_models(const GraphPass& pass, const std::vector<c10::IValue>& each) {
  if (each.front().isTensor()) {
    std::vector<at::Tensor> tensors;
    for (const c10::IValue& own : each) tensors.push_back(own.toTensor());
    return pass.hide_models(at::stack(tensors));
  }
  if (!each.front().isTensorList()) return each.front();
  std::vector<at::Tensor> joined;
  for (std::size_t i = 0; i < each.front().toListRef().size(); ++i) {
    std::vector<c10::IValue> items;
    for (const c10::IValue& own : each) items.push_back(own.toListRef()[i]);
    joined.push_back(of_all_models(pass, items).toTensor());
  }
  return joined;
}

void store(const Operand& place, c10::IValue result, std::vector<c10::IValue>& values) {
  if (place.kind != Operand::Kind::kList) {
    if (place.is_value()) values[place.id()] = std::move(result);
    return;
  }
  const c10::ArrayRef<c10::IValue> items = result.toListRef();
  TORCH_CHECK(items.size() == place.items.size(), "it gave ", items.size(), " tensors and not ",
              place.items.size(), ", as it did when it was exported");
  for (std::size_t i = 0; i < items.size(); ++i) store(place.items[i], items[i], values);
}

/// The gradient is rounded too, as it is in PyTorch.
at::Tensor rounded(const at::Tensor& tensor, int narrow_type) {
  return tensor.to(narrow_type == kHalfType ? at::kHalf : at::kBFloat16).to(tensor.scalar_type());
}

bool is_fault_of_the_device(const c10::Error& error) {
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         dynamic_cast<const c10::AcceleratorError*>(&error) != nullptr;
}

}  // namespace

Interpreter::Interpreter(const Program& program, const at::TensorOptions& options)
    : program_(&program) {
  for (const GraphNode& node : program.nodes)
    steps_.emplace_back(&node, AtenCall(node, options), find_own_op(node));
  find_last_reads();
}

void Interpreter::find_last_reads() {
  std::set<int> needed(program_->outputs.begin(), program_->outputs.end());
  needed.insert(program_->overwritten_tensors.begin(), program_->overwritten_tensors.end());
  for (Step& step : std::views::reverse(steps_)) {
    for (const int value : step.node->values_read()) {
      if (needed.insert(value).second) step.last_reads.push_back(value);
    }
  }
}

std::vector<const GraphNode*> Interpreter::unbatched_nodes() const {
  std::vector<const GraphNode*> nodes;
  for (const Step& step : steps_) {
    if (step.is_unbatched) nodes.push_back(step.node);
  }
  return nodes;
}

void Interpreter::compute_for_each(const Step& step, const GraphPass& pass,
                                   torch::jit::Stack& stack) {
  std::vector<std::vector<c10::IValue>> results;
  for (std::int64_t model = 0; model < pass.models(); ++model) {
    torch::jit::Stack own;
    for (const c10::IValue& argument : stack) {
      own.push_back(with_tensors(argument, [&](const at::Tensor& tensor) {
        return pass.is_per_model(tensor) ? pass.show_models(tensor)[model] : tensor;
      }));
    }
    step.call.call(own);
    results.resize(own.size());
    for (std::size_t i = 0; i < own.size(); ++i) results[i].push_back(std::move(own[i]));
  }
  stack.clear();
  for (const std::vector<c10::IValue>& each : results) stack.push_back(of_all_models(pass, each));
}

void Interpreter::compute_for_all(const Step& step, GraphPass& pass, torch::jit::Stack& stack) {
  if (!step.fails_under_vmap) {
    FallbackListener listener;
    const c10::WarningUtils::WarningHandlerGuard listening(&listener);
    torch::jit::Stack attempt = stack;
    bool is_left_to_aten = false;
    try {
      is_left_to_aten = step.own == nullptr || !step.own(pass, *step.node, attempt);
      if (is_left_to_aten) step.call.call(attempt);
      if (listener.has_heard) step.is_unbatched = true;
      stack = std::move(attempt);
      return;
    } catch (const c10::Error& error) {
      if (is_fault_of_the_device(error) || !is_left_to_aten) throw;
    }
  }
  compute_for_each(step, pass, stack);
  step.is_unbatched = step.fails_under_vmap = true;
}

void Interpreter::run_node(const Step& step, GraphPass& pass, std::vector<c10::IValue>& values) {
  const GraphNode& node = *step.node;
  torch::jit::Stack stack = step.call.arguments(values);
  const at::ScalarType working = pass.tensor_options().dtype().toScalarType();
  const at::ScalarType first_type = node.keeps_type ? stack[0].toTensor().scalar_type() : working;
  if (pass.models() == 1) {
    if (step.own == nullptr || !step.own(pass, node, stack)) step.call.call(stack);
  } else {
    compute_for_all(step, pass, stack);
  }
  // An op that is given no type makes float32, whatever the weights are.
  for (c10::IValue& result : stack) {
    if (!result.isTensor() || !result.toTensor().defined()) continue;
    const at::Tensor& tensor = result.toTensor();
    if ((node.keeps_type || tensor.is_floating_point()) && tensor.scalar_type() != first_type)
      result = tensor.to(first_type);
    if (node.rounds_to) result = rounded(result.toTensor(), *node.rounds_to);
  }
  if (pass.options().observer) pass.options().observer(node, stack);
  for (std::size_t i = 0; i < std::min(stack.size(), node.results.size()); ++i)
    store(node.results[i], std::move(stack[i]), values);
}

void Interpreter::run(GraphPass& pass, std::vector<c10::IValue>& values) const {
  const bool records_gradient = c10::GradMode::is_enabled();
  for (const Step& step : steps_) {
    const c10::AutoGradMode mode(records_gradient && step.node->records_gradient);
    try {
      run_node(step, pass, values);
    } catch (const c10::Error& error) {
      if (is_fault_of_the_device(error)) throw;
      throw NodeError(text("{} failed: {}", step.node->description(),
                           split(error.what_without_backtrace(), '\n').front()));
    }
    for (const int value : step.last_reads) values[value] = c10::IValue();
  }
}

}  // namespace starling
