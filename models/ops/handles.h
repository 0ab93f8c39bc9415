// Public API.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "models/ops/lineage.h"
#include "models/spec/architecture.h"
#include "sim/dataflow/dataflow.h"

namespace starling {

namespace detail {
struct FunctionCache;
}  // namespace detail

/// What all of a run's handles share.
struct ModelSpace {
  Dataflow* dataflow = nullptr;
  const Architecture* architecture = nullptr;
  int number_bits = 32;
  bool pack_messages = false;         ///< Every message is really turned into bytes and read back.
  int terms_in_a_fold = 2;            ///< A mean is summed this many at a time.
  std::int64_t example_bytes = 0;     ///< On the wire, with its label.
  bool has_private_examples = false;  ///< See Value::is_private.
  const Dataset* data = nullptr;      ///< Only its form may be looked at, and not its examples.
  mutable std::shared_ptr<detail::FunctionCache> functions;

  std::int64_t bytes(int size) const { return architecture->at(size).count * number_bits / 8; }
};

/// A handle to one number for each parameter of a model of some size: its weights, a gradient, or
/// a change. Copying it copies no numbers.
struct Weights {
  Value value;
  int size = 0;
  const ModelSpace* space = nullptr;
  Lineage lineage;

  const Layout& layout() const { return space->architecture->at(size); }
  std::int64_t count() const { return layout().count; }
};

/// A handle to training examples.
struct Examples {
  Value value;
  std::int64_t count = 0;
};

/// A handle to one computed number, such as a loss. It can be sent or logged without being known.
struct LazyNumber {
  LazyNumber() = default;
  LazyNumber(Value computed) : value(std::move(computed)) {}

  Value value;
};

/// The ops of one header. models/ops/ops.h joins these lists, and names and kernels are made from
/// that.
template <class... Ops>
struct OpList {
  template <class... Others>
  constexpr OpList<Ops..., Others...> operator+(OpList<Others...> /*others*/) const {
    return {};
  }
};

namespace detail {

/// A dry run needs no op, and so none is made.
template <std::invocable MakeOp>
void add_op(const ModelSpace& space, const MakeOp& make_op, const OpInputs& inputs,
            std::span<const std::int64_t> output_bytes, std::span<Value> outputs) {
  constexpr OpCode kCode = std::remove_cvref_t<std::invoke_result_t<MakeOp>>::kOp.code;
  Dataflow& dataflow = *space.dataflow;
  if (dataflow.is_dry()) return dataflow.name_outputs(kCode, inputs, outputs);
  dataflow.add(kCode, OpArguments::of(make_op()), inputs, output_bytes, outputs);
}

/// For an op with one output, which will take about `bytes`.
template <class Op>
Value add_op(const ModelSpace& space, const Op& op, const OpInputs& inputs, std::int64_t bytes) {
  Value output;
  add_op(space, [&]() -> const Op& { return op; }, inputs, {&bytes, 1}, {&output, 1});
  return output;
}

template <class Op>
Weights add_weights_op(const ModelSpace& space, int size, const Op& op, const OpInputs& inputs,
                       const Lineage& lineage = {}) {
  return {add_op(space, op, inputs, space.bytes(size)), size, &space, lineage};
}

using WeightsList = boost::container::small_vector<const Weights*, 4>;

/// Gives the result of an op that saw no running statistics those of the sum of its inputs. It must
/// have those of the first so far.
Weights with_statistics_of_inputs(Weights result, const WeightsList& inputs);

void require_size(const Weights& weights, int size);

}  // namespace detail

/// Whether an op is given the running statistics too. One that only moves numbers about, and does
/// no arithmetic on them, says so with a member `kMovesStatistics`.
template <class Op>
concept MovesStatistics = Op::kMovesStatistics;

/// Calls an op that takes weights of one size, and gives weights of that size. It gets only the
/// trained numbers, and its result has the running statistics that the sum of its inputs would.
template <class Op, std::same_as<Weights>... Others>
Weights apply_op(const Op& op, const Weights& first, const Others&... others) {
  (detail::require_size(others, first.size), ...);
  Weights result = detail::add_weights_op(*first.space, first.size, op,
                                          {&first.value, &others.value...}, first.lineage);
  if constexpr (sizeof...(others) == 0 || MovesStatistics<Op>) {
    return result;
  } else {
    return detail::with_statistics_of_inputs(std::move(result), {&first, &others...});
  }
}

}  // namespace starling
