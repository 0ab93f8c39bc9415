// The compiler's clipping of each example, against autograd on one example at a time.
#include "models/backend/cpu/compiler/clipping.h"

#include <ATen/ATen.h>
#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>

#include "models/backend/torch/runtime/process_settings.h"
#include "models/backend/torch/tracing/compiled_pass.h"
#include "sim/base/random.h"

namespace starling::clipping_test {
namespace {

constexpr std::int64_t kExamples = 5, kWords = 6;
enum Region : std::uint8_t { kInputs = compiler::kWeights + 1, kTokens, kLimit, kRegions };

/// An example's tokens, and the parameters that any number of layers may share.
struct Shared {
  at::Tensor tokens, matrix, other, bias, gain, table, filters;
};

/// Each takes and gives [length, width].
using Layer = at::Tensor (*)(const at::Tensor&, const Shared&);
const auto kLayers = std::to_array<Layer>({
    [](const at::Tensor& x, const Shared& s) { return at::linear(x, s.matrix, s.bias); },
    [](const at::Tensor& x, const Shared& s) { return x.mm(s.matrix) + at::linear(x, s.other); },
    [](const at::Tensor& x, const Shared& s) { return x + at::embedding(s.table, s.tokens); },
    [](const at::Tensor& x, const Shared& s) { return at::linear(x, s.table).tanh().mm(s.table); },
    [](const at::Tensor& x, const Shared& s) {
      return at::layer_norm(x, x.size(1), s.gain, s.bias);
    },
    [](const at::Tensor& x, const Shared& s) { return x.mm(s.matrix.mm(s.other)); },
    [](const at::Tensor& x, const Shared& s) { return x * s.other.square().mean(0); },
    [](const at::Tensor& x, const Shared& s) { return x + at::linear(x.mean(0, true), s.other); },
    [](const at::Tensor& x, const Shared& s) {
      return at::linear(x, s.other).mm(x.t()).softmax(1).mm(at::linear(x, s.matrix));
    },
    [](const at::Tensor& x, const Shared& s) {
      return at::conv1d(x.t().unsqueeze(0), s.filters, s.bias, 1, 1).squeeze(0).t();
    },
    [](const at::Tensor& x, const Shared& s) {
      return at::cat({at::linear(x, s.matrix.slice(0, 2)), at::linear(x, s.other.slice(0, 0, 2))},
                     1);
    },
    [](const at::Tensor& x, const Shared& s) {
      std::vector<at::Tensor> states;
      at::Tensor state = x.slice(0, 0, 1);
      for (const at::Tensor& input : x.split(1)) {
        state = at::linear((at::linear(state, s.matrix) + input).tanh(), s.other);
        states.push_back(state);
      }
      return at::stack(states, 1).squeeze(0);
    },
});

struct Network {
  std::int64_t length, width;
  std::vector<std::int64_t> layers;

  std::vector<std::vector<std::int64_t>> shapes() const {
    return {{width, width}, {width, width}, {width}, {width}, {kWords, width}, {width, width, 3}};
  }
  std::int64_t count() const { return width * ((5 * width) + 2 + kWords); }

  /// One for each parameter, in the order of the weights.
  std::vector<at::Tensor> gradients(const at::Tensor& weights, at::Tensor x,
                                    const at::Tensor& tokens) const {
    const c10::AutoGradMode recording(true);
    std::vector<at::Tensor> p;
    std::int64_t offset = 0;
    for (const std::vector<std::int64_t>& shape : shapes()) {
      const at::Tensor own = weights.narrow(0, offset, c10::multiply_integers(shape));
      p.push_back(own.view(shape).detach().requires_grad_());
      offset += own.numel();
    }
    for (const std::int64_t layer : layers)
      x = kLayers.at(layer)(x, {tokens, p[0], p[1], p[2], p[3], p[4], p[5]}).tanh();
    std::vector<at::Tensor> made =
        torch::autograd::grad({(x - 1).square().sum()}, p, {}, false, false, /*allow_unused=*/true);
    for (std::size_t i = 0; i < p.size(); ++i) {
      if (!made[i].defined()) made[i] = at::zeros(p[i].sizes(), at::kDouble);
    }
    return made;
  }
};

compiler::CompiledPass clipping_pass(const Network& network) {
  return {at::kDouble, kRegions, false, [&](compiler::Recorder& recorder) {
            std::int64_t offset = 0;
            for (const at::Tensor& gradient : network.gradients(
                     recorder.input(compiler::kWeights, {network.count()}, at::kDouble),
                     recorder.input(kInputs, {network.length, network.width}, at::kDouble),
                     recorder.input(kTokens, {network.length}, at::kLong))) {
              compiler::sink(recorder.read(gradient), offset);
              offset += gradient.numel();
            }
            compiler::clip_each_example(recorder.graph, kExamples,
                                        std::array<int, 2>{kInputs, kTokens},
                                        recorder.graph.given(kLimit, {}));
            return compiler::CompiledPass::Traced();
          }};
}

using TunedClipping = testing::TestWithParam<int>;

TEST_P(TunedClipping, DrawnNetworksThatShareTheirParameters) {
  prepare_thread();
  Random random(GetParam());
  Network network{std::array{1, 2, 3, 9}.at(random.below(4)),
                  std::array{4, 17, 40}.at(random.below(3)),
                  {GetParam() % std::ssize(kLayers)}};
  for (std::int64_t more = random.below(4); more > 0; --more)
    network.layers.push_back(random.below(std::ssize(kLayers)));
  SCOPED_TRACE(testing::PrintToString(std::tuple(network.length, network.width, network.layers)));
  const auto uniform = [&](at::IntArrayRef sizes) {
    const at::Tensor made = at::empty(sizes, at::kDouble);
    std::generate_n(made.data_ptr<double>(), made.numel(), [&] { return random.uniform(); });
    return made;
  };
  const at::Tensor weights = uniform({network.count()}) - 0.5;
  const at::Tensor inputs = uniform({kExamples, network.length, network.width}) - 0.5;
  const at::Tensor tokens = (uniform({kExamples, network.length}) * kWords).floor();

  const at::Tensor each = at::empty({kExamples, network.count()}, at::kDouble);
  for (std::int64_t i = 0; i < kExamples; ++i) {
    each[i].copy_(
        at::flatten_dense_tensors(network.gradients(weights, inputs[i], tokens[i].to(at::kLong))));
  }
  // At the median, some examples are cut down and some are not.
  const at::Tensor norms = each.norm(2, 1, true);
  const at::Tensor limit = norms.median();
  const at::Tensor wanted = (each * (limit / norms).clamp_max(1)).sum(0);

  const compiler::CompiledPass pass = clipping_pass(network);
  ASSERT_EQ(pass.obstacle(), "");
  const at::Tensor sum = at::full_like(weights, NAN);
  compiler::GradientSink<double> sink(cpu_kernels<double>());
  sink.blend_into({sum.data_ptr<double>()}, {});
  compiler::Frame<double> frame{.regions = std::vector<const void*>(kRegions), .sink = &sink};
  frame.regions[compiler::kWeights] = weights.const_data_ptr();
  frame.regions[kInputs] = inputs.const_data_ptr();
  frame.regions[kTokens] = tokens.const_data_ptr();
  frame.regions[kLimit] = limit.const_data_ptr();
  at::Tensor arena;
  pass.run(frame, arena);
  EXPECT_LE((sum - wanted).abs().max().item<double>(), 1e-11 * limit.item<double>());
}

INSTANTIATE_TEST_SUITE_P(, TunedClipping, testing::Range(0, 60));

}  // namespace
}  // namespace starling::clipping_test
