#include "models/ops.h"

#include "sim/text/strings.h"

namespace starling {
namespace {

template <class... Ops>
bool add_names(OpList<Ops...> /*ops*/) {
  (op_codes().add({static_cast<std::uint16_t>(Ops::kOp.code), std::string(Ops::kOp.name)}), ...);
  return true;
}

const bool kOpsAreNamed = add_names(kBuiltinOps);

}  // namespace

void detail::require_size(const Weights& weights, int size) {
  if (weights.size == size) return;
  throw std::invalid_argument(text("weights of size {} were used as size {}", weights.size, size));
}

Weights weights_op(const ModelSpace& space, int size, OpCode code, OpArguments arguments,
                   const std::vector<Value>& inputs) {
  name_of(code);  // A dry run, too, must refuse an unknown code.
  return {space.graph->add(code, std::move(arguments), inputs, {space.bytes(size)}).front(), size,
          &space};
}

}  // namespace starling
