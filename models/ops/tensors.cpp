#include "models/ops/tensors.h"

#include <mutex>
#include <numeric>
#include <set>

#include "models/ops/aggregation.h"
#include "models/ops/measures.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::int64_t numbers_in(const ModelPart& part) {
  std::int64_t count = 0;
  for (const ModelSlice& slice : part) count += slice.rows * slice.count;
  return count;
}

const Weights& numbers_like(const Tensor& like, const Tensor& other) {
  if (like.shape() == other.shape()) return other.numbers;
  throw std::invalid_argument(text("tensors of the shapes {} and {} cannot be added",
                                   shape_text(like.shape()), shape_text(other.shape())));
}

template <class Op>
Tensor add_tensor_op(const ModelSpace& space, const Op& op, const OpInputs& inputs,
                     const TensorForm* form) {
  Tensor result = Tensor::from({}, form, space);
  result.numbers.value = detail::add_op(space, op, inputs, space.bytes(result.numbers.size));
  return result;
}

}  // namespace

const TensorForm* TensorForm::of(const Sizes& shape, Kind kind) {
  static std::mutex mutex;
  static std::set<TensorForm> all;
  const std::scoped_lock lock(mutex);
  return &*all.insert({shape, kind}).first;
}

Tensor Tensor::from(Value value, const TensorForm* form, const ModelSpace& space) {
  const std::int64_t count = count_of(form->shape);
  if (count < 1 || count > std::numeric_limits<int>::max())
    throw std::invalid_argument(
        text("a tensor cannot have the shape {}, since it holds from 1 to "
             "2,147,483,647 numbers",
             shape_text(form->shape)));
  return {{std::move(value), -static_cast<int>(count), &space}, form};
}

Tensor shaped_like(const Tensor& like, const Weights& numbers) {
  detail::require_size(numbers, like.numbers.size);
  // Arithmetic may leave fractions.
  const TensorForm* form =
      like.is_whole() ? TensorForm::of(like.shape(), TensorForm::Kind::kExact) : like.form;
  return Tensor::from(numbers.value, form, *numbers.space);
}

Tensor reshape(const Tensor& tensor, const Sizes& shape) {
  if (count_of(shape) == tensor.count() &&
      std::ranges::none_of(shape, [](std::int64_t size) { return size < 0; }))
    return {tensor.numbers, TensorForm::of(shape, tensor.form->kind)};
  throw std::invalid_argument(text("a tensor of the shape {} cannot take the shape {}",
                                   shape_text(tensor.shape()), shape_text(shape)));
}

Tensor exact(const Tensor& tensor) {
  if (tensor.is_whole()) return tensor;
  return {tensor.numbers, TensorForm::of(tensor.shape(), TensorForm::Kind::kExact)};
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  return shaped_like(a, a.numbers + numbers_like(a, b));
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  return shaped_like(a, a.numbers - numbers_like(a, b));
}

Tensor mean(const std::vector<Tensor>& tensors, const std::vector<double>& weights) {
  Aggregator sum;
  for (std::size_t i = 0; i < tensors.size(); ++i)
    sum.add(numbers_like(tensors.front(), tensors[i]), weights.empty() ? 1 : weights.at(i));
  const std::optional<Weights> numbers = sum.take();
  if (!numbers) throw std::invalid_argument("there is nothing to take the mean of");
  return shaped_like(tensors.front(), *numbers);
}

Tensor constant(const ModelSpace& space, const Sizes& shape, const std::vector<double>& numbers) {
  const TensorForm* form = TensorForm::of(shape);
  const std::int64_t count = Tensor::from({}, form, space).count();
  if (numbers.size() == 1)
    return add_tensor_op(space, ConstantOp{std::vector(count, numbers.front())}, {}, form);
  if (std::ssize(numbers) == count) return add_tensor_op(space, ConstantOp{numbers}, {}, form);
  throw std::invalid_argument(
      text("{} numbers do not fill the shape {}", numbers.size(), shape_text(shape)));
}

LazyNumber number_in(const Tensor& tensor) {
  detail::require_size(tensor.numbers, -1);
  return detail::add_op(*tensor.numbers.space, ExportOp{}, {&tensor.numbers.value}, 0);
}

ModelPart slices_of(const ParameterSet& which, const Layout& layout) {
  ModelPart part;
  for (const auto& [offset, count] : stretches_of(which, layout)) part.push_back({offset, count});
  return part;
}

Tensor part_of(const Weights& weights, const ModelPart& part) {
  using enum TensorForm::Kind;
  const bool has_statistics = std::ranges::any_of(
      part, [&](const ModelSlice& slice) { return slice.offset >= weights.layout().trainable; });
  const TensorForm::Kind kind = weights.lineage.is_change() ? kValues : kWeights;
  return add_tensor_op(*weights.space, PartOp{part, numbers_in(part)}, {&weights.value},
                       TensorForm::of({numbers_in(part)}, has_statistics ? kExact : kind));
}

Tensor part_of(const Weights& weights, const ParameterSet& which) {
  const Tensor flat = part_of(weights, slices_of(which, weights.layout()));
  return which.blocks.size() == 1 ? reshape(flat, weights.layout().blocks[which.blocks[0]].shape)
                                  : flat;
}

Weights with_part(const Weights& weights, const ModelPart& part, const Tensor& numbers) {
  if (numbers.count() != numbers_in(part)) {
    throw std::invalid_argument(text("that part of the model has {} numbers, but the tensor has {}",
                                     numbers_in(part), numbers.count()));
  }
  return detail::add_weights_op(*weights.space, weights.size, WithPartOp{part},
                                {&weights.value, &numbers.numbers.value}, weights.lineage);
}

Weights with_part(const Weights& weights, const ParameterSet& which, const Tensor& numbers) {
  return with_part(weights, slices_of(which, weights.layout()), numbers);
}

std::vector<Tensor> parts_of(const std::vector<Weights>& models, const ParameterSet& which) {
  std::vector<Tensor> parts;
  for (const Weights& model : models) parts.push_back(part_of(model, which));
  return parts;
}

Weights only_part(const Weights& like, const ModelPart& part, const Tensor& numbers) {
  Weights model = with_part(0 * like, part, numbers);
  model.lineage = like.lineage;
  return model;
}

}  // namespace starling
