#include "models/backend/torch/interpreter/tuned_nodes.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>
#include "models/backend/cpu/tuned_chain.h"

namespace starling {
namespace {

struct TunedFunction : torch::autograd::Function<TunedFunction> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& /*input*/,
                            const at::Tensor& /*anchor*/, TunedNodes* nodes,
                            const std::function<at::Tensor()>* compute) {
    context->saved_data["nodes"] = std::bit_cast<std::int64_t>(nodes);
    return (*compute)();
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& errors) {
    auto* nodes = std::bit_cast<TunedNodes*>(context->saved_data["nodes"].toInt());
    return {nodes->backward(errors.front()), {}, {}, {}};
  }
};

template <class T>
class TunedNodesOf final : public TunedNodes {
 public:
  explicit TunedNodesOf(const Chain& chain)
      : chain_(chain),
        outputs_(chain.layers.back().output.numbers()),
        has_trained_tensors_(std::ranges::any_of(chain.layers, [](const ChainLayer& layer) {
          return layer.weight.is_trained() || layer.bias.is_trained();
        })) {}

  at::Tensor run(const at::Tensor& input, const Numbers& numbers,
                 const PassOptions& options) override {
    input_ = input.detach().contiguous();
    needs_input_error_ = input.requires_grad();
    pass_ = {.weights = numbers.weights.const_data_ptr<T>(),
             .frozen = numbers.frozen,
             .rows = input.size(0),
             .is_training = options.is_training,
             .draws = {options.keys.empty() ? 0 : options.keys.front(), options.piece_length,
                       options.first_piece * options.piece_length},
             .gradient = numbers.gradient.defined() ? numbers.gradient.data_ptr<T>() : nullptr};
    chain_.pack_for(pass_, pass_.rows);
    const std::function<at::Tensor()> compute = [this] {
      at::Tensor output = at::empty({pass_.rows, outputs_}, input_.options());
      std::copy_n(chain_.forward(pass_, input_.const_data_ptr<T>()), output.numel(),
                  output.data_ptr<T>());
      return output;
    };
    if (!c10::GradMode::is_enabled() || !(needs_input_error_ || has_trained_tensors_))
      return compute();
    return TunedFunction::apply(input, numbers.anchor, this, &compute);
  }

  at::Tensor backward(const at::Tensor& error) override {
    const at::Tensor rows = error.contiguous();
    at::Tensor earlier = needs_input_error_ ? at::empty_like(input_) : at::Tensor();
    GradientSink<T> sink(cpu_kernels<T>());
    sink.add_to(pass_.gradient, 1, 1);
    chain_.backward(
        pass_, rows.const_data_ptr<T>(), sink,
        needs_input_error_ ? std::span(earlier.data_ptr<T>(), earlier.numel()) : std::span<T>());
    input_.reset();
    return earlier;
  }

 private:
  TunedChain<T> chain_;
  std::int64_t outputs_;
  bool has_trained_tensors_;
  ChainPass<T> pass_;
  at::Tensor input_;
  bool needs_input_error_ = false;
};

}  // namespace

std::unique_ptr<TunedNodes> TunedNodes::make(const Chain& chain, at::ScalarType type) {
  if (type == at::kDouble) return std::make_unique<TunedNodesOf<double>>(chain);
  return std::make_unique<TunedNodesOf<float>>(chain);
}

}  // namespace starling
