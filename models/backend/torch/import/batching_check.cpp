#include "models/backend/torch/import/trials.h"

#include <ATen/ATen.h>
#include "models/backend/torch/interpreter/graph_runner.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// `floor` is what rounding may leave of numbers that should cancel.
bool are_close(const at::Tensor& one, const at::Tensor& other, double floor) {
  if (!at::equal(one.isfinite(), other.isfinite())) return false;
  const auto length = [](const at::Tensor& tensor) {
    return tensor.to(at::kDouble).nan_to_num(0, 0, 0).norm().item<double>();
  };
  return length(one.to(at::kDouble) - other.to(at::kDouble)) <= (1e-4 * length(other)) + floor;
}

class SharingTrial {
 public:
  SharingTrial(const Layout& layout, const Dataset& data, SharedPass kind, at::ScalarType type)
      : layout_(&layout), runner_(layout, at::TensorOptions(type)), kind_(kind) {
    const bool is_of_singles = kind == SharedPass::kExamples;
    const std::int64_t models = is_of_singles ? 3 : 2;
    const std::int64_t longest = is_of_singles ? 1 : 5;
    lengths_.assign(models, longest);
    if (kind == SharedPass::kGradients && !layout.graph->mixes_examples) --lengths_.front();

    weights_ = trial_weights(layout).to(type).expand({models, -1});
    if (!is_of_singles) {
      weights_ = weights_.clone();
      weights_[1].narrow(0, 0, layout.trainable).mul_(0.9);
    }
    // The first example has the largest integers, and the second the smallest.
    const at::Tensor rows = at::arange(longest).unsqueeze(1) + (models - 1 - at::arange(models));
    for (const at::Tensor& input : trial_inputs(*layout.graph, data))
      inputs_.push_back(input.squeeze(1).index({rows}).to(type));
  }

  std::string fault() const {
    const std::int64_t models = std::ssize(lengths_);
    const std::vector<at::Tensor> together = run(0, models);
    for (std::int64_t model = 0; model < models; ++model) {
      const std::vector<at::Tensor> alone = run(model, 1);
      for (std::size_t i = 0; i < alone.size(); ++i) {
        if (std::string place = first_difference(together[i][model], alone[i][0]); !place.empty())
          return text("for many models at once, PyTorch gives another {}", place);
      }
    }
    return "";
  }

 private:
  /// The gradients or the outputs of some of the models.
  std::vector<at::Tensor> run(std::int64_t first, std::int64_t models) const {
    const auto lengths = std::span(lengths_).subspan(first, models);
    const std::int64_t longest = std::ranges::max(lengths);
    std::vector<at::Tensor> inputs;
    for (const at::Tensor& input : inputs_)
      inputs.push_back(input.narrow(0, 0, longest).narrow(1, first, models).clone());
    const at::Tensor weights = weights_.narrow(0, first, models);
    if (kind_ == SharedPass::kEvaluations) return runner_.outputs(weights, inputs, {});

    PassOptions options{.is_training = true};
    for (std::int64_t model = 0; model < models; ++model) options.keys.push_back(first + model + 1);
    if (lengths.front() < longest) {
      options.mask = at::ones({longest, models}, weights.options());
      options.mask[longest - 1][0].zero_();
    }
    return {runner_.gradient(weights, inputs, options, [&](const GraphRunner::Outputs& outputs) {
      const at::Tensor flat = outputs.front().reshape({models, -1});
      const at::Tensor terms = flat * at::arange(flat.size(1), weights.options()).square().cos();
      if (!options.mask.defined()) return terms.sum();
      return (terms.view({models, longest, -1}).sum(2) * options.mask.t()).sum();
    })};
  }

  std::string first_difference(const at::Tensor& one, const at::Tensor& other) const {
    if (kind_ == SharedPass::kEvaluations) return are_close(one, other, 0) ? "" : "output";
    const double floor = 1e-6 * other.nan_to_num(0, 0, 0).norm().item<double>();
    for (const Block& block : layout_->blocks) {
      if (!are_close(one.narrow(0, block.offset, block.count()),
                     other.narrow(0, block.offset, block.count()), floor))
        return "gradient of " + quote(block.name);
    }
    return "";
  }

  const Layout* layout_;
  GraphRunner runner_;
  SharedPass kind_;
  std::vector<std::int64_t> lengths_;  ///< Only the first model's minibatch may be padded.
  at::Tensor weights_;
  std::vector<at::Tensor> inputs_;
};

}  // namespace

std::string fault_of_sharing(const Layout& layout, const Dataset& data, SharedPass kind) {
  const auto failure = [](const std::string& cause) {
    return text("for many models at once, PyTorch fails: {}", split(cause, '\n').front());
  };
  try {
    // In float32, rounding alone may turn a ReLU on or off, so float64 has the last word.
    if (SharingTrial(layout, data, kind, at::kFloat).fault().empty()) return "";
    return SharingTrial(layout, data, kind, at::kDouble).fault();
  } catch (const NodeError& error) {
    return failure(error.what());
  } catch (const c10::Error& error) {
    return failure(error.what_without_backtrace());
  }
}

}  // namespace starling
