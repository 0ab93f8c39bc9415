#include "models/backend/torch/tracing/library_calls.h"

#include <ATen/ATen.h>

#include "models/backend/torch/runtime/flop_counter.h"
#include "sim/io/strings.h"

namespace starling::compiler {
namespace {

void put(torch::jit::Stack& stack, const TensorPlace& where, const at::Tensor& tensor) {
  if (!where.item) {
    stack[where.place] = tensor;
    return;
  }
  // Stacks that are copies of each other share their lists.
  const c10::impl::GenericList list = stack[where.place].toList().copy();
  list.set(*where.item, tensor);
  stack[where.place] = list;
}

void call_without_writing(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  if (const auto written = written_argument(op.schema()))
    stack[*written] = stack[*written].toTensor().clone();
  op.callBoxed(stack);
}

class AtenLibraryCall final : public LibraryCall {
 public:
  /// A tensor in the plan's memory.
  struct Slot {
    TensorPlace where;
    Extents sizes, strides;
    at::ScalarType type{}, held_as{};

    at::Tensor at(void* numbers) const {
      return at::from_blob(numbers, as_array(sizes), as_array(strides), held_as);
    }
  };

  AtenLibraryCall(c10::OperatorHandle op, torch::jit::Stack arguments)
      : op_(std::move(op)), arguments_(std::move(arguments)) {}

  void run(std::span<void* const> from, std::span<void* const> to) const override {
    torch::jit::Stack stack = arguments_;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      put(stack, inputs[i].where, inputs[i].at(from[i]).to(inputs[i].type));
    try {
      call_without_writing(op_, stack);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        const auto& [place, item] = outputs[i].where;
        const at::Tensor made = (item ? stack[place].toListRef()[*item] : stack[place]).toTensor();
        TORCH_CHECK(made.sizes() == as_array(outputs[i].sizes),
                    "the size of its result depends on the data; set runtime.kernels to library");
        outputs[i].at(to[i]).copy_(made);
      }
    } catch (const c10::Error& error) {
      throw RunFailure(text("{} failed: {}", op_.schema().name(),
                            split(error.what_without_backtrace(), '\n').front()));
    }
  }

  /// In place of the tensor that it was recorded with.
  void set_argument(const TensorPlace& where, const at::Tensor& tensor) {
    put(arguments_, where, tensor);
  }

  std::vector<Slot> inputs, outputs;

 private:
  c10::OperatorHandle op_;
  torch::jit::Stack arguments_;
};

bool has_sizes_by_data(const Recorder& recorder, const c10::OperatorHandle& op,
                       const torch::jit::Stack& arguments) {
  if (op.schema().name() != "aten::index") return op.hasTag(at::Tag::dynamic_output_shape);
  bool has_mask = false;
  for_each_tensor(arguments, [&](const at::Tensor& tensor, TensorPlace where) {
    has_mask = has_mask || (where.item && tensor.element_size() == 1 && recorder.is_hollow(tensor));
  });
  return has_mask;
}

}  // namespace

std::optional<std::size_t> written_argument(const c10::FunctionSchema& schema) {
  std::optional<std::size_t> written;
  for (std::size_t place = 0; place < schema.arguments().size(); ++place) {
    if (!schema.is_mutable({c10::SchemaArgType::input, place})) continue;
    if (written || schema.returns().size() != 1 ||
        (place > 0 && !schema.arguments()[place].is_out()))
      throw Untraceable(schema.name() + " writes into its arguments");
    written = place;
  }
  return written;
}

Extents order_of(const at::Tensor& tensor) {
  View view;
  view.buffer = 0;
  view.sizes = extents_of(tensor.sizes());
  view.strides = extents_of(tensor.strides());
  return view.order();
}

torch::jit::Stack call_on_stand_ins(const Recorder& recorder, const c10::OperatorHandle& op,
                                    const torch::jit::Stack& arguments) {
  const auto with_all = [&](int number) {
    torch::jit::Stack stack = arguments;
    for_each_tensor(arguments, [&](const at::Tensor& tensor, TensorPlace where) {
      if (!recorder.is_hollow(tensor)) return;
      const auto length = static_cast<std::int64_t>(
          at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), 1));
      put(stack, where,
          at::full({length}, number, tensor.scalar_type())
              .as_strided(tensor.sizes(), tensor.strides()));
    });
    call_without_writing(op, stack);
    return stack;
  };
  // Zero is always a valid index, and one a valid divisor.
  try {
    return with_all(0);
  } catch (const c10::Error&) {
    return with_all(1);
  }
}

torch::jit::Stack record_library_call(Recorder& recorder, const c10::OperatorHandle& op,
                                      const torch::jit::Stack& arguments) {
  const std::string& name = op.schema().name();
  if (has_sizes_by_data(recorder, op, arguments))
    throw Untraceable(text("the size of what {} gives depends on the data", name));
  // Its schema does not say that it moves its running statistics.
  if (name == "aten::native_batch_norm") throw Untraceable("it has a batch norm of another type");
  const auto call = std::make_shared<AtenLibraryCall>(op, arguments);
  Node node{.kind = Node::Kind::kCall, .detail = call};
  for_each_tensor(arguments, [&](const at::Tensor& tensor, TensorPlace where) {
    if (!recorder.is_hollow(tensor)) {
      if (!tensor.unsafeGetTensorImpl()->is_wrapped_number())
        call->set_argument(where, tensor.detach().clone());
      return;
    }
    const View& view = node.inputs.emplace_back(recorder.stored(tensor));
    call->set_argument(where, {});
    call->inputs.push_back(
        {where, view.sizes, view.strides, tensor.scalar_type(),
         recorder.is_held_as_numbers(tensor) ? recorder.type() : tensor.scalar_type()});
  });
  // An op that gives nothing is an assertion, which made-up numbers might fail.
  const torch::jit::Stack trial = op.schema().returns().empty()
                                      ? torch::jit::Stack()
                                      : call_on_stand_ins(recorder, op, arguments);
  if (const std::int64_t flops = flops_of_call(name, arguments, trial); flops > 0)
    recorder.library_flops[name] += static_cast<double>(flops);
  torch::jit::Stack results = trial;
  for_each_tensor(trial, [&](const at::Tensor& tensor, TensorPlace where) {
    if (tensor.layout() != at::kStrided || tensor.is_quantized())
      throw Untraceable(name + " gives a tensor that is not dense");
    if (tensor.numel() == 0) return;
    const at::ScalarType type = tensor.scalar_type();
    const at::ScalarType held_as = type == at::kBool ? recorder.type() : type;
    const View& view = node.outputs.emplace_back(
        recorder.graph.allocate(extents_of(tensor.sizes()), order_of(tensor),
                                held_as == recorder.type() ? 0 : tensor.element_size()));
    call->outputs.push_back({where, view.sizes, view.strides, type, held_as});
    put(results, where, recorder.give(view, type));
  });
  if (!node.outputs.empty() || trial.empty()) recorder.graph.add(std::move(node));
  return results;
}

}  // namespace starling::compiler
