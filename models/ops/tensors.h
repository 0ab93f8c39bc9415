// Public API.
#pragma once

#include <vector>

#include "models/ops/arithmetic.h"
#include "models/spec/model_graph.h"

namespace starling {

/// What is known of a tensor besides its numbers. Equal ones have one address.
struct TensorForm {
  /// It decides what a codec may do to the tensor.
  enum class Kind : std::uint8_t {
    kValues,   ///< Any codec takes it, and what a sparse one drops arrives as zero.
    kWeights,  ///< A part of a model, which only a codec that keeps every number takes.
    kExact,    ///< No codec takes it.
    kWhole,    ///< Whole numbers such as labels, which neither a codec nor a fault changes.
  };

  static const TensorForm* of(const Sizes& shape, Kind kind = Kind::kValues);
  auto operator<=>(const TensorForm&) const = default;

  Sizes shape;
  Kind kind = Kind::kValues;
};

/// A handle to numbers of any shape, such as prototypes, logits or a part of a model.
struct Tensor {
  /// The handle of what an op gives for a tensor of that form.
  static Tensor from(Value value, const TensorForm* form, const ModelSpace& space);
  const Sizes& shape() const { return form->shape; }
  std::int64_t count() const { return -numbers.size; }
  bool is_whole() const { return form->kind == TensorForm::Kind::kWhole; }

  /// The same numbers, flat. Whatever takes Weights and needs no model takes these, such as an
  /// Aggregator or add_noise().
  Weights numbers;
  const TensorForm* form = nullptr;
};

/// Other numbers in the form of `like`.
Tensor shaped_like(const Tensor& like, const Weights& numbers);
Tensor reshape(const Tensor& tensor, const Sizes& shape);
/// The same tensor, which then travels at full precision under any codec.
Tensor exact(const Tensor& tensor);

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
inline Tensor operator*(double factor, const Tensor& a) {
  return shaped_like(a, factor * a.numbers);
}
/// In proportion to `weights`, if there are any.
Tensor mean(const std::vector<Tensor>& tensors, const std::vector<double>& weights = {});

/// () -> the numbers
struct ConstantOp {
  static constexpr OpName kOp{OpCode{35}, "constant"};
  std::vector<double> numbers;
};

/// A tensor of numbers that the strategy knows. If there is only one, the tensor is filled with it.
Tensor constant(const ModelSpace& space, const Sizes& shape, const std::vector<double>& numbers);
/// The one number of a tensor.
LazyNumber number_in(const Tensor& tensor);

/// Some of a model's numbers: `rows` runs of `count`, each `stride` after the one before.
struct ModelSlice {
  auto view_of(const auto& numbers) const {
    return numbers.narrow(0, offset, ((rows - 1) * stride) + count)
        .unfold(0, count, std::max(stride, count));
  }

  std::int64_t offset = 0;
  std::int64_t count = 0;
  std::int64_t rows = 1;
  std::int64_t stride = 1;
};

using ModelPart = std::vector<ModelSlice>;
ModelPart slices_of(const ParameterSet& which, const Layout& layout);

/// (weights) -> some of their numbers
struct PartOp {
  static constexpr OpName kOp{OpCode{36}, "part"};
  static constexpr bool kMovesStatistics = true;
  ModelPart part;
  std::int64_t count = 0;

  auto operator()(const auto& weights) const {
    auto result = weights.new_empty({count});
    std::int64_t done = 0;
    for (const ModelSlice& slice : part) {
      result.narrow(0, done, slice.rows * slice.count)
          .view({slice.rows, slice.count})
          .copy_(slice.view_of(weights));
      done += slice.rows * slice.count;
    }
    return result;
  }
};

/// (weights, a part) -> the weights, with the part in its places
struct WithPartOp {
  static constexpr OpName kOp{OpCode{37}, "with_part"};
  static constexpr bool kMovesStatistics = true;
  ModelPart part;

  auto operator()(const auto& weights, const auto& numbers) const {
    auto result = weights.clone();
    std::int64_t done = 0;
    for (const ModelSlice& slice : part) {
      slice.view_of(result).copy_(
          numbers.narrow(0, done, slice.rows * slice.count).view({slice.rows, slice.count}));
      done += slice.rows * slice.count;
    }
    return result;
  }
};

/// It is flat, and no codec takes it if it has running statistics.
Tensor part_of(const Weights& weights, const ModelPart& part);
/// A single tensor keeps its shape, and several are joined into a flat one.
Tensor part_of(const Weights& weights, const ParameterSet& which);
std::vector<Tensor> parts_of(const std::vector<Weights>& models, const ParameterSet& which);
Weights with_part(const Weights& weights, const ModelPart& part, const Tensor& numbers);
/// A model like that one, with zeros outside the part.
Weights only_part(const Weights& like, const ModelPart& part, const Tensor& numbers);
Weights with_part(const Weights& weights, const ParameterSet& which, const Tensor& numbers);

/// (weights) -> the same, with the numbers of each trained tensor in another order
struct ShuffleOp {
  static constexpr OpName kOp{OpCode{38}, "shuffle"};
  int size = 0;
  RandomKey key = 0;
};

/// For an untrained model, this is as good as drawing its weights again.
inline Weights shuffled(const Weights& model, RandomKey key) {
  return apply_op(ShuffleOp{model.size, key}, model);
}

using TensorOps = OpList<ConstantOp, PartOp, WithPartOp, ShuffleOp>;

}  // namespace starling
