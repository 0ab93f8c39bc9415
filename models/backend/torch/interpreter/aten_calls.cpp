#include "models/backend/torch/interpreter/aten_calls.h"

#include <ATen/ATen.h>
#include <ATen/ScalarOps.h>
#include <cmath>
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Masks are often filled with float32's lowest number, which a narrower type cannot hold.
double within(at::ScalarType type, double number) {
  if (!std::isfinite(number) || (type != at::kHalf && type != at::kBFloat16)) return number;
  const double most = type == at::kHalf
                          ? static_cast<double>(std::numeric_limits<at::Half>::max())
                          : static_cast<double>(std::numeric_limits<at::BFloat16>::max());
  return std::clamp(number, -most, most);
}

}  // namespace

std::optional<c10::OperatorHandle> find_op(const GraphNode& node) {
  return c10::Dispatcher::singleton().findSchema({node.op, node.overload});
}

at::ScalarType scalar_type_of(std::int64_t number, at::ScalarType working) {
  const std::map<std::int64_t, at::ScalarType> types{{1, at::kByte},
                                                     {2, at::kChar},
                                                     {3, at::kShort},
                                                     {4, at::kInt},
                                                     {5, at::kLong},
                                                     {6, working},
                                                     {7, working},
                                                     {8, working},
                                                     {13, working},
                                                     {10, at::kComplexFloat},
                                                     {11, at::kComplexDouble},
                                                     {12, at::kBool}};
  if (!types.contains(number))
    throw std::invalid_argument(text("the dtype with the number {} is not supported", number));
  return types.at(number);
}

AtenCall::AtenCall(const GraphNode& node, const at::TensorOptions& options)
    : node_(&node), options_(options), op_(find_op(node)) {
  if (!op_) return;
  for (const c10::Argument& formal : op_->schema().arguments()) {
    const auto given = node.arguments.find(formal.name());
    if (given == node.arguments.end()) {
      literals_.push_back(formal.default_value().value_or(c10::IValue()));
      continue;
    }
    std::vector<int> read;
    given->second.collect_values(read);
    if (!read.empty()) computed_.emplace_back(literals_.size(), &given->second);
    const bool stands_for_a_list = formal.N() && given->second.kind == Operand::Kind::kInteger;
    const Operand literal = stands_for_a_list
                                ? Operand::wholes(Sizes(*formal.N(), given->second.integer))
                                : given->second;
    literals_.push_back(read.empty() ? convert(literal, *formal.type(), {}) : c10::IValue());
  }
}

torch::jit::Stack AtenCall::arguments(const std::vector<c10::IValue>& values) const {
  torch::jit::Stack stack = literals_;
  for (const auto& [place, operand] : computed_)
    stack[place] = convert(*operand, *op_->schema().arguments()[place].type(), values);
  if (op_) return stack;
  for (const auto& [place, operand] : node_->arguments)
    stack.push_back(convert(operand, *c10::AnyType::get(), values));
  return stack;
}

void AtenCall::call(torch::jit::Stack& stack) const {
  if (op_) {
    op_->callBoxed(stack);
  } else {
    stack = {compute_size(node_->op, stack)};
  }
}

c10::IValue AtenCall::convert_list(const Operand& list, const c10::Type& element,
                                   const std::vector<c10::IValue>& values) const {
  const auto of_type = [&]<class T>(c10::List<T> made) {
    for (const Operand& item : list.items)
      made.push_back(convert(item, element, values).template to<T>());
    return c10::IValue(std::move(made));
  };
  switch (element.kind()) {
    case c10::TypeKind::TensorType:
      return of_type(c10::List<at::Tensor>());
    case c10::TypeKind::OptionalType:
      return of_type(c10::List<std::optional<at::Tensor>>());
    case c10::TypeKind::FloatType:
      return of_type(c10::List<double>());
    case c10::TypeKind::BoolType:
      return of_type(c10::List<bool>());
    case c10::TypeKind::NumberType:
      return of_type(c10::List<at::Scalar>());
    default:
      return of_type(c10::List<std::int64_t>());
  }
}

c10::IValue AtenCall::convert(const Operand& operand, const c10::Type& type,
                              const std::vector<c10::IValue>& values) const {
  const auto* optional = type.castRaw<c10::OptionalType>();
  const c10::Type& wanted = optional != nullptr ? *optional->getElementType() : type;
  const at::ScalarType working = options_.dtype().toScalarType();
  c10::IValue made;
  switch (operand.kind) {
    using enum Operand::Kind;
    case kNone:
      return {};
    case kList:
      return convert_list(operand, *wanted.expectRef<c10::ListType>().getElementType(), values);
    case kText:
      return operand.text;
    case kScalarType:
      return scalar_type_of(operand.integer, working);
    case kMemoryFormat:
      using enum at::MemoryFormat;
      return std::array{Preserve, Contiguous, ChannelsLast, ChannelsLast3d, Preserve}.at(
          operand.integer);
    case kLayout:
      return at::kStrided;
    case kDevice:
      return options_.device();
    case kValue:
      made = values[operand.id()];
      break;
    case kInteger:
      made = operand.integer;
      break;
    case kNumber:
      made = within(working, operand.number);
      break;
    case kFlag:
      made = operand.integer != 0;
      break;
  }
  // Python lets a number stand for a tensor, and an integer for a float.
  if (wanted.kind() == c10::TypeKind::TensorType && made.isScalar())
    return at::native::wrapped_scalar_tensor(made.toScalar());
  if (wanted.kind() == c10::TypeKind::FloatType && made.isInt())
    return static_cast<double>(made.toInt());
  return made;
}

}  // namespace starling
