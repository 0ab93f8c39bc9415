#include "models/backend/torch/interpreter/shared_tensors.h"

#include <mutex>
#include "models/backend/torch/runtime/saved_tensors.h"

namespace starling {

std::shared_ptr<const SharedTensors> shared_tensors(const ModuleState& state,
                                                    const at::TensorOptions& options) {
  static std::mutex mutex;
  static std::map<std::tuple<const ModuleState*, std::string, at::ScalarType>,
                  std::weak_ptr<const SharedTensors>>
      copies;
  const std::scoped_lock lock(mutex);
  std::erase_if(copies, [](const auto& copy) { return copy.second.expired(); });
  const at::ScalarType working = options.dtype().toScalarType();
  std::weak_ptr<const SharedTensors>& copy = copies[{&state, options.device().str(), working}];
  if (auto held = copy.lock()) return held;

  const auto made = std::make_shared<SharedTensors>();
  for (const auto* tensors : {&state.kept, &state.constants}) {
    for (const auto& [name, saved] : *tensors) {
      const at::Tensor view = view_of(saved);
      (*made)[name] =
          view.to(options.device(), view.is_floating_point() ? working : view.scalar_type());
    }
  }
  copy = made;
  return made;
}

}  // namespace starling
