#include "models/backend/torch/tracing/lowerings.h"

#include <ATen/ATen.h>

#include "models/backend/torch/tracing/library_calls.h"

namespace starling::compiler {
namespace {

bool computes_in(at::ScalarType type, const torch::jit::Stack& arguments) {
  bool has_own = false;
  bool has_other = std::ranges::any_of(arguments, &c10::IValue::isComplexDouble);
  for_each_tensor(arguments, [&](const at::Tensor& tensor, TensorPlace /*place*/) {
    const bool is_number = tensor.unsafeGetTensorImpl()->is_wrapped_number();
    has_own = has_own || (!is_number && tensor.scalar_type() == type);
    has_other = has_other || tensor.is_complex() || tensor.layout() != at::kStrided ||
                tensor.numel() == 0 ||
                (!is_number && tensor.is_floating_point() && tensor.scalar_type() != type);
  });
  return has_own && !has_other;
}

}  // namespace

View Call::operator[](std::size_t place) const {
  return arguments[place].isTensor() ? recorder.read(tensor(place))
                                     : recorder.graph.literal(number(place));
}

bool Call::has(std::size_t place) const {
  return place < arguments.size() && !arguments[place].isNone() &&
         (!arguments[place].isTensor() || tensor(place).defined());
}

Extents Call::axes(std::size_t place, Index count) const {
  Extents named =
      !has(place) ? Extents() : (arguments[place].isInt() ? Extents{whole(place)} : wholes(place));
  if (named.empty() || count == 0) return plain_order(count);
  for (Index& axis : named) axis = c10::maybe_wrap_dim(axis, count);
  return named;
}

View Call::counting(Index count, Index axis, Index axes) const {
  Extents sizes(axes, 1);
  sizes[axis] = count;
  return recorder.read(at::arange(count, recorder.type())).reshaped(sizes).value();
}

void Lowerings::add(std::initializer_list<const char*> names,
                    std::function<Results(const Call&)> write, Lowering::Takes takes) {
  const Lowering lowering{std::move(write), takes};
  for (const char* name : names) table_[name] = lowering;
}

void Lowerings::formula(std::initializer_list<const char*> names, View (*write)(const Call&)) {
  add(names, [write](const Call& call) { return Results{write(call)}; });
}

const Lowering* Lowerings::find(const std::string& name) const {
  const auto found = table_.find(name);
  return found == table_.end() ? nullptr : &found->second;
}

Results lower(Recorder& recorder, const c10::FunctionSchema& schema,
              const torch::jit::Stack& arguments) {
  static const Lowerings table = [] {
    Lowerings all;
    for (const auto add : {add_arithmetic, add_activations, add_movements, add_reductions,
                           add_norms, add_layers, add_poolings})
      add(all);
    return all;
  }();
  std::string name = schema.name().substr(std::string_view("aten::").size());
  if (schema.is_mutable()) name.pop_back();
  const Lowering* lowering =
      table.find(schema.overload_name().empty() ? name : name + "." + schema.overload_name());
  if (lowering == nullptr ||
      (lowering->takes == Lowering::Takes::kNumbers && !computes_in(recorder.type(), arguments)))
    return {};
  return lowering->write({recorder, arguments});
}

}  // namespace starling::compiler
