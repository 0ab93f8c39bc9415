#include "models/backend/torch/interpreter/graph_pass.h"

#include <ATen/ATen.h>
#include <ATen/functorch/DynamicLayer.h>
#include <ATen/functorch/PlumbingHelper.h>
#include <mutex>
#include <numbers>

#include "models/backend/cpu/kernels.h"
#include "models/backend/torch/runtime/keyed_draws.h"
#include "models/backend/torch/runtime/runtime.h"
#include "models/backend/torch/runtime/saved_tensors.h"
#include "models/keyed_streams.h"

namespace starling {

GraphPass::GraphPass(const PassOptions& options, const at::Tensor& weights, std::int64_t examples)
    : options_(&options),
      tensor_options_(at::TensorOptions(weights.device()).dtype(weights.dtype())),
      models_(weights.size(0)),
      examples_(examples),
      recorder_(compiler::Recorder::active()) {
  if (models_ == 1) return;
  level_ = at::functorch::initAndPushDynamicLayer(at::functorch::TransformType::Vmap, models_,
                                                  at::functorch::RandomnessType::Error);
}

GraphPass::~GraphPass() {
  if (models_ > 1) at::functorch::popDynamicLayerAndDeleteMetadata();
}

at::ScalarType GraphPass::arithmetic() const {
  return tensor_options_.dtype() == at::kDouble ? at::kDouble : at::kFloat;
}

bool GraphPass::may_fuse() const {
  return models_ == 1 && tensor_options_.device().is_cpu() && !options_->observer &&
         recorder_ == nullptr;
}

bool GraphPass::is_per_model(const at::Tensor& tensor) const {
  return models_ > 1 && at::functorch::isBatchedAtLevel(tensor, level_);
}

at::Tensor GraphPass::show_models(const at::Tensor& tensor) const {
  if (models_ == 1) return tensor.unsqueeze(0);
  const auto [whole, axis] = at::functorch::unwrapTensorAtLevel(tensor, level_);
  if (axis) return whole.movedim(*axis, 0);
  Sizes sizes = tensor.sizes().vec();
  sizes.insert(sizes.begin(), models_);
  return tensor.expand(sizes);
}

at::Tensor GraphPass::hide_models(const at::Tensor& tensor, std::int64_t axis) const {
  return models_ == 1 ? tensor.squeeze(axis)
                      : at::functorch::makeBatched(tensor, std::optional(axis), level_);
}

template <class Body>
void GraphPass::for_each_piece(std::int64_t stream, std::int64_t count, const Body& body) const {
  const std::int64_t length = options_->piece_length;
  for (std::int64_t first = 0; first < examples_; first += length) {
    const std::int64_t end = std::min(first + length, examples_);
    body(stream_of_node(options_->first_piece + (first / length), stream),
         (count * end / examples_) - (count * first / examples_));
  }
}

at::Tensor GraphPass::uniform(std::int64_t stream, at::IntArrayRef sizes) {
  if (options_->has_fixed_draws) {
    const at::Tensor places = at::arange(c10::multiply_integers(sizes), at::kDouble) + 1;
    return (places * std::numbers::phi).frac().to(arithmetic()).view(sizes);
  }
  if (recorder_ != nullptr) return recorder_->draw({stream, examples_}, sizes);
  if (!keys_.defined()) {
    keys_ = options_->keys.empty()
                ? at::zeros({models_}, tensor_options_.dtype(at::kLong))
                : Runtime::upload_to(tensor_options_.device(), options_->keys, at::kLong);
  }
  std::vector<at::Tensor> pieces;
  for_each_piece(stream, c10::multiply_integers(sizes), [&](std::int64_t own, std::int64_t count) {
    pieces.push_back(keyed_uniform(keys_, own, count, arithmetic()));
  });
  return hide_models(pieces.size() == 1 ? pieces.front() : at::cat(pieces, 1)).view(sizes);
}

at::Tensor GraphPass::kept(double rate, std::int64_t stream, at::IntArrayRef sizes) {
  return uniform(stream, sizes).ge(options_->has_fixed_draws ? 0 : rate);
}

at::Tensor GraphPass::drop(const at::Tensor& x, double rate, std::int64_t stream,
                           at::IntArrayRef sizes) {
  if (rate == 0) return x;
  if (rate == 1) return x * 0;
  if (recorder_ != nullptr && !options_->has_fixed_draws)
    return x * recorder_->draw({stream, examples_, rate}, sizes, x);
  if (!options_->is_tuned || options_->has_fixed_draws)
    return x * kept(rate, stream, sizes) / (1 - rate);
  const at::Tensor factors = at::empty(sizes, tensor_options_);
  with_numbers(factors, [&]<class T>(T* next) {
    const std::int64_t key = options_->keys.empty() ? 0 : options_->keys.front();
    for_each_piece(stream, factors.numel(), [&](std::int64_t own, std::int64_t count) {
      cpu_kernels<T>().dropout_factors({keyed_state(key, own, 0), detail::kGoldenGamma, count},
                                       rate, next);
      next += count;
    });
  });
  return x * factors;
}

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
