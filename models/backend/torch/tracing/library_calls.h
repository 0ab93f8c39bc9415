#pragma once

#include "models/backend/torch/tracing/recorder.h"

// An op that has no lowering stays a call of ATen's, on tensors that show the plan's memory.

namespace starling::compiler {

/// An argument or a result, and an item of it if that is a list.
struct TensorPlace {
  std::size_t place = 0;
  std::optional<std::size_t> item;
};

template <class Visit>
void for_each_tensor(c10::ArrayRef<c10::IValue> values, const Visit& visit) {
  for (std::size_t place = 0; place < values.size(); ++place) {
    const auto offer = [&](const c10::IValue& value, std::optional<std::size_t> item) {
      if (value.isTensor() && value.toTensor().defined())
        visit(value.toTensor(), TensorPlace{place, item});
    };
    offer(values[place], std::nullopt);
    if (!values[place].isList()) continue;
    const c10::ArrayRef<c10::IValue> items = values[place].toListRef();
    for (std::size_t item = 0; item < items.size(); ++item) offer(items[item], item);
  }
}

/// The place of the argument that an op writes into and gives back. Any other writing is
/// Untraceable.
std::optional<std::size_t> written_argument(const c10::FunctionSchema& schema);

/// Its axes, from the outermost in memory to the innermost.
Extents order_of(const at::Tensor& tensor);

/// What the op gives with made-up numbers in place of hollow tensors.
torch::jit::Stack call_on_stand_ins(const Recorder& recorder, const c10::OperatorHandle& op,
                                    const torch::jit::Stack& arguments);

/// Gives hollow results. An op that writes in place does so into a copy, which is its result.
torch::jit::Stack record_library_call(Recorder& recorder, const c10::OperatorHandle& op,
                                      const torch::jit::Stack& arguments);

}  // namespace starling::compiler
