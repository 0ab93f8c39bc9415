#include "models/backend/torch/interpreter/aten_calls.h"

#include <cmath>
#include <map>

namespace starling {
namespace {

enum class SizeResult : std::uint8_t { kLikeArguments, kInteger, kFloat, kFlag };

/// A long double holds every int64 exactly.
using WideNumber = long double;

struct SizeOperator {
  SizeResult result;
  WideNumber (*compute)(WideNumber, WideNumber);
};

const std::map<std::string, SizeOperator>& size_operators() {
  using enum SizeResult;
  using N = WideNumber;
  static const std::map<std::string, SizeOperator> table{
      {"size::add", {kLikeArguments, [](N a, N b) { return a + b; }}},
      {"size::sub", {kLikeArguments, [](N a, N b) { return a - b; }}},
      {"size::mul", {kLikeArguments, [](N a, N b) { return a * b; }}},
      {"size::floordiv", {kLikeArguments, [](N a, N b) { return std::floor(a / b); }}},
      {"size::mod", {kLikeArguments, [](N a, N b) { return a - (b * std::floor(a / b)); }}},
      {"size::pow", {kLikeArguments, [](N a, N b) { return std::pow(a, b); }}},
      {"size::neg", {kLikeArguments, [](N a, N) { return -a; }}},
      {"size::pos", {kLikeArguments, [](N a, N) { return a; }}},
      {"size::sym_max", {kLikeArguments, [](N a, N b) { return std::max(a, b); }}},
      {"size::sym_min", {kLikeArguments, [](N a, N b) { return std::min(a, b); }}},
      {"size::trunc", {kInteger, [](N a, N) { return a; }}},
      {"size::sym_int", {kInteger, [](N a, N) { return a; }}},
      {"size::sym_float", {kFloat, [](N a, N) { return a; }}},
      {"size::truediv", {kFloat, [](N a, N b) { return a / b; }}},
      {"size::_sym_sqrt", {kFloat, [](N a, N) { return std::sqrt(a); }}},
      {"size::eq", {kFlag, [](N a, N b) -> N { return a == b ? 1 : 0; }}},
      {"size::ne", {kFlag, [](N a, N b) -> N { return a != b ? 1 : 0; }}},
      {"size::le", {kFlag, [](N a, N b) -> N { return a <= b ? 1 : 0; }}},
      {"size::ge", {kFlag, [](N a, N b) -> N { return a >= b ? 1 : 0; }}},
      {"size::lt", {kFlag, [](N a, N b) -> N { return a < b ? 1 : 0; }}},
      {"size::gt", {kFlag, [](N a, N b) -> N { return a > b ? 1 : 0; }}},
      {"size::and_", {kFlag, [](N a, N b) -> N { return a != 0 && b != 0 ? 1 : 0; }}},
      {"size::or_", {kFlag, [](N a, N b) -> N { return a != 0 || b != 0 ? 1 : 0; }}},
      {"size::sym_not", {kFlag, [](N a, N) -> N { return a == 0 ? 1 : 0; }}}};
  return table;
}

WideNumber widened(const c10::IValue& number) {
  return number.isInt() ? static_cast<WideNumber>(number.toInt()) : number.toScalar().toDouble();
}

}  // namespace

bool is_size_arithmetic(const std::string& op) { return size_operators().contains(op); }

c10::IValue compute_size(const std::string& op, const torch::jit::Stack& arguments) {
  const auto [kind, compute] = size_operators().at(op);
  const WideNumber result = compute(widened(arguments.at(0)), widened(arguments.back()));
  if (kind == SizeResult::kFlag) return result != 0;
  const bool is_float =
      kind == SizeResult::kFloat || (kind == SizeResult::kLikeArguments &&
                                     (arguments[0].isDouble() || arguments.back().isDouble()));
  if (is_float) return static_cast<double>(result);
  return static_cast<std::int64_t>(result);
}

}  // namespace starling
