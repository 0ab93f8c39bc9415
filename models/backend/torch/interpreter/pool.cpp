#include "models/backend/torch/interpreter/pool.h"

#include <ATen/ATen.h>
#include <span>

namespace starling {
namespace {

/// What a mean was divided by, for each model. `sources` are as PooledValue describes them.
at::Tensor divisors_of(const PooledValue& pooled, std::span<const at::Tensor> sources) {
  const at::Tensor& terms = sources[1];
  const std::int64_t models = terms.size(0);
  const std::int64_t each = terms.numel() / models;
  if (!pooled.ignored_label || terms.is_floating_point())
    return at::full({models}, each, terms.options().dtype(at::kDouble));
  const at::Tensor labels = terms.reshape({models, each}).to(at::kLong);
  const at::Tensor counts = labels.ne(*pooled.ignored_label);
  if (sources.size() == 2) return counts.sum(1).to(at::kDouble);
  return (sources[2].to(at::kDouble).gather(1, labels * counts) * counts).sum(1);
}

void accumulate(at::Tensor& total, const at::Tensor& term) {
  total = total.defined() ? total + term : term;
}

}  // namespace

Pool::Pool(const EvaluationStages& stages) : stages_(&stages), gathered_(stages.pooled.size()) {}

void Pool::add(const std::vector<at::Tensor>& outputs) {
  std::span<const at::Tensor> left(outputs);
  for (std::size_t i = 0; i < gathered_.size(); ++i) {
    const PooledValue& pooled = stages_->pooled[i];
    Gathered& own = gathered_[i];
    const at::Tensor& value = left.front();
    own.type = value.scalar_type();
    switch (pooled.rule) {
      case PooledValue::Rule::kSame:
        own.parts = {value};
        break;
      case PooledValue::Rule::kJoin:
        // A squeeze() takes the axis away from a chunk of one example.
        own.parts.push_back(value.dim() > pooled.axes ? value : value.unsqueeze(pooled.axis + 1));
        // A view would keep all of what it shows a part of.
        own.parts.back() = own.parts.back().clone();
        break;
      case PooledValue::Rule::kSize:
        own.size += value.size(pooled.axis < 0 ? pooled.axis : pooled.axis + 1);
        break;
      case PooledValue::Rule::kSum:
        accumulate(own.total, value.to(at::kDouble));
        break;
      case PooledValue::Rule::kMean: {
        Sizes sizes(value.dim(), 1);
        sizes.front() = value.size(0);
        const at::Tensor weight =
            divisors_of(pooled, left.first(pooled.sources.size())).view(sizes);
        // The mean of nothing is NaN, and must add nothing.
        accumulate(own.total, (value.to(at::kDouble) * weight).masked_fill(weight.eq(0), 0));
        accumulate(own.weight, weight);
        break;
      }
    }
    left = left.subspan(pooled.sources.size());
  }
}

std::vector<c10::IValue> Pool::values() const {
  std::vector<c10::IValue> values;
  for (std::size_t i = 0; i < gathered_.size(); ++i) {
    const Gathered& own = gathered_[i];
    if (own.total.defined()) {
      values.emplace_back((own.weight.defined() ? own.total / own.weight : own.total).to(own.type));
    } else if (own.parts.empty()) {
      values.emplace_back(own.size);
    } else if (own.parts.size() == 1) {
      values.emplace_back(own.parts.front());
    } else {
      values.emplace_back(at::cat(own.parts, stages_->pooled[i].axis + 1));
    }
  }
  return values;
}

}  // namespace starling
