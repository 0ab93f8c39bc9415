// Functions of tensors, compiled on every instruction set, against ATen and autograd.
#include <ATen/ATen.h>
#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>

#include "models/backend/torch/runtime/process_settings.h"
#include "models/backend/torch/runtime/runtime.h"
#include "models/backend/torch/tracing/compiled_pass.h"
#include "sim/base/random.h"
#include "sim/io/strings.h"
#include "tests/support/instruction_sets.h"

namespace starling::compiler_test {
namespace {

using Tensors = std::vector<at::Tensor>;
using Function = std::function<at::Tensor(const Tensors&)>;
using Shapes = std::vector<std::vector<std::int64_t>>;

/// The result, and the gradient by each input of a weighted sum of it.
Tensors differentiate(const Function& function, Tensors inputs) {
  const c10::AutoGradMode recording(true);
  for (at::Tensor& input : inputs) input = input.detach().requires_grad_();
  const at::Tensor result = function(inputs);
  const at::Tensor weights = at::arange(result.numel(), at::kDouble)
                                 .square()
                                 .cos()
                                 .to(result.dtype())
                                 .view(result.sizes());
  Tensors all = torch::autograd::grad({(result * weights).sum()}, inputs, {}, false, false,
                                      /*allow_unused=*/true);
  std::erase_if(all, [](const at::Tensor& gradient) { return !gradient.defined(); });
  all.push_back(result.detach());
  return all;
}

struct Compiled {
  std::string obstacle;
  Tensors results;
  std::size_t steps = 0;
};

Compiled compile_and_run(const Function& function, const Tensors& inputs,
                         bool keeps_strides = false) {
  prepare_thread();
  std::vector<const void*> regions(compiler::kWeights + 1);
  const compiler::CompiledPass pass(
      inputs[0].scalar_type(), static_cast<int>(regions.size() + inputs.size()), keeps_strides,
      [&](compiler::Recorder& recorder) {
        Tensors hollow;
        for (const at::Tensor& input : inputs) {
          hollow.push_back(
              recorder.input(static_cast<int>(regions.size()), input.sizes(), recorder.type()));
          regions.push_back(input.const_data_ptr());
        }
        return compiler::CompiledPass::Traced{differentiate(function, hollow)};
      });
  if (!pass.obstacle().empty()) return {pass.obstacle()};
  return with_numbers(inputs[0], [&]<class T>(T* /*numbers*/) {
    compiler::Frame<T> frame{.regions = regions};
    // A run that has diverged must leave nothing behind that the next one reads.
    at::Tensor arena = at::full({pass.plan<T>().bytes()}, 255, at::kByte);
    pass.run(frame, arena);
    return Compiled{"", pass.results(frame), pass.plan<T>().steps()};
  });
}

Tensors drawn(const Shapes& shapes, Random& random) {
  Tensors tensors;
  for (const std::vector<std::int64_t>& shape : shapes) {
    std::vector<double> numbers(c10::multiply_integers(shape));
    // Each is exact as a float, so that both types get the same.
    for (double& number : numbers) number = static_cast<float>(random.normal());
    tensors.push_back(Runtime::upload_to(at::kCPU, numbers, at::kDouble).view(shape));
  }
  return tensors;
}

void expect_as_in_aten(const Function& function, const Shapes& shapes, std::uint64_t seed = 0,
                       bool keeps_strides = false) {
  Random random(seed);
  const Tensors inputs = drawn(shapes, random);
  const Tensors wanted = differentiate(function, inputs);
  on_every_instruction_set([&] {
    for (const auto& [type, tolerance] : {std::pair{at::kDouble, 1e-12}, {at::kFloat, 3e-5}}) {
      Tensors typed;
      for (const at::Tensor& input : inputs) typed.push_back(input.to(type));
      const Compiled made = compile_and_run(function, typed, keeps_strides);
      ASSERT_EQ(made.obstacle, "");
      ASSERT_EQ(made.results.size(), wanted.size());
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        ASSERT_EQ(made.results[i].sizes(), wanted[i].sizes());
        EXPECT_LE((made.results[i] - wanted[i]).abs().max().item<double>(),
                  tolerance * (1 + wanted[i].abs().max().item<double>()))
            << "result " << i << " in " << type;
      }
    }
  });
}

std::int64_t one_of(Random& random, const std::vector<std::int64_t>& choices) {
  return choices[random.below(std::ssize(choices))];
}

using TunedSeeds = testing::TestWithParam<int>;

void expect_a_drawn_convolution_as_in_aten(Random random, bool is_depthwise) {
  const bool is_plain = random.below(2) == 0;
  const bool is_transposed = !is_plain && random.below(4) == 0;
  const std::int64_t groups =
      is_depthwise ? one_of(random, {2, 16, 37}) : one_of(random, {1, 1, 1, 2, 19});
  const auto channels = [&](const std::vector<std::int64_t>& of_a_wide_group) {
    if (is_depthwise) return groups;
    return groups * (groups > 2 ? one_of(random, {1, 2, 3}) : one_of(random, of_a_wide_group));
  };
  const std::int64_t inputs = channels({1, 3, 16, 24, 70});
  const std::int64_t outputs = channels({2, 6, 16, 33, 80});
  const std::int64_t side = one_of(random, {1, 3, 3, 5});
  std::vector<std::int64_t> images{one_of(random, {1, 2, 7}), inputs};
  std::vector filters =
      is_transposed ? std::vector{inputs, outputs / groups} : std::vector{outputs, inputs / groups};
  std::vector<std::int64_t> stride, padding, dilation,
      more;  // NOLINT(readability-isolate-declaration)
  for (std::int64_t axis = random.below(4) == 0 ? 1 : 0; axis < 2; ++axis) {
    filters.push_back(is_plain ? side : 1 + random.below(4));
    stride.push_back(is_plain ? 1 : 1 + random.below(3));
    dilation.push_back(is_plain ? 1 : 1 + random.below(2));
    padding.push_back(random.below(3));
    more.push_back(is_transposed ? random.below(stride.back()) : 0);
    images.push_back(7 + random.below(9));
  }
  SCOPED_TRACE(testing::PrintToString(
      std::tuple(images, filters, stride, padding, dilation, groups, is_transposed)));
  expect_as_in_aten(
      [&](const Tensors& x) {
        return at::convolution(x[0], x[1], x[2], stride, padding, dilation, is_transposed, more,
                               groups);
      },
      {images, filters, {outputs}});
}

TEST_P(TunedSeeds, ConvolutionsOfAnyShape) {
  expect_a_drawn_convolution_as_in_aten(Random(GetParam()), /*is_depthwise=*/false);
}

TEST_P(TunedSeeds, DepthwiseConvolutionsOfAnyShape) {
  expect_a_drawn_convolution_as_in_aten(Random(GetParam()), /*is_depthwise=*/true);
}

TEST_P(TunedSeeds, PoolingsAfterALayerOfEitherLayout) {
  Random random(GetParam());
  const std::int64_t channels = one_of(random, {3, 16, 21});
  const std::int64_t size = 2 + random.below(2);
  const std::vector stride{1 + random.below(3), 1 + random.below(3)};
  const std::int64_t padding = random.below(2);
  const bool rounds_up = random.below(2) == 0;
  const bool is_rectified = random.below(2) == 0;
  const bool is_normed = random.below(2) == 0;
  expect_as_in_aten(
      [&](const Tensors& x) {
        at::Tensor y = at::conv2d(x[0], x[1]);
        if (is_normed)
          y = GetParam() % 4 < 2 ? at::batch_norm(y, x[2], x[3], {}, {}, true, 0.1, 1e-5, false)
                                 : at::group_norm(y, 1, x[2], x[3]);
        if (is_rectified) y = y.relu();
        switch (GetParam() % 7) {
          case 0:
            return at::avg_pool2d(y, size, stride, padding, rounds_up, is_rectified);
          case 1:
            return at::adaptive_avg_pool2d(y, {size, 5});
          case 2:
            return std::get<0>(at::adaptive_max_pool2d(y, {size, 5}));
          case 3:
            return at::upsample_nearest2d(y, {y.size(2) * size, y.size(3) * 2});
          case 4:
            return at::max_pool2d(y, 2).flatten(1).sum(1) + y.mean({1, 2, 3});
          default:
            return at::max_pool2d(y, size, stride, padding, 1 + (GetParam() % 2), rounds_up);
        }
      },
      {{5, 2, 9, 10}, {channels, 2, 2, 2}, {channels}, {channels}});
}

TEST_P(TunedSeeds, ProductsOfAnySizeAndOrder) {
  Random random(GetParam());
  const std::vector<std::int64_t> sizes{1, 2, 10, 16, 33, 64, 130, 300};
  const std::int64_t rows = one_of(random, sizes);
  const std::int64_t depth = one_of(random, sizes);
  const std::int64_t columns = one_of(random, sizes);
  const std::int64_t turned = random.below(4);
  const auto matrix = [](const at::Tensor& x, std::int64_t height, bool is_turned) {
    return is_turned ? x.view({-1, height}).t() : x.view({height, -1});
  };
  expect_as_in_aten(
      [&](const Tensors& x) {
        const at::Tensor a = matrix(x[0], rows, turned % 2 == 1);
        const at::Tensor b = matrix(x[1], depth, turned / 2 == 1);
        return at::addmm(x[2], a, b) + a.tanh().mm(b) +
               at::bmm(at::stack({a, a * 2}), b.expand({2, -1, -1})).sum(0);
      },
      {{rows * depth}, {depth * columns}, {columns}});
}

TEST(TunedPasses, TallProductsWhoseLastColumnsFillLittleOfAVector) {
  for (const std::int64_t columns : {17, 34, 72})
    expect_as_in_aten([](const Tensors& x) { return at::linear(x[0], x[1], x[2]); },
                      {{700, 200}, {columns, 200}, {columns}});
}

const std::vector<Function>& ops_on_two() {
  using X = const Tensors&;
  static const std::vector<Function> ops{
      [](X x) { return x[0] * x[1] + 1; },
      [](X x) { return x[0] / (x[1].square() + 1); },
      [](X x) { return at::where(x[0] > x[1], x[0].sigmoid(), x[1].abs()); },
      [](X x) { return at::maximum(x[0], x[1] * 0.5).clamp(-1, 2); },
      [](X x) { return x[0] - x[1].mean(0, true); },
      [](X x) { return x[0] * x[1].sum({0, 2}, true).tanh(); },
      [](X x) { return x[0].softmax(1) + x[1].log_softmax(-1); },
      [](X x) {
        return x[0].permute({2, 0, 1}).contiguous().exp().clamp_max(5).permute({1, 2, 0}) - x[1];
      },
      [](X x) { return x[0].transpose(0, 1).reshape(x[0].sizes()) + x[1].flip({1}); },
      [](X x) { return at::cat({x[0].slice(1, 1), x[1].slice(1, 0, 1)}, 1); },
      [](X x) { return at::stack({x[0], x[1]}, 2).amax(2); },
      [](X x) {
        return at::constant_pad_nd(x[0], {2, -2, -1, 1}, 0.5) + x[1].select(2, 0).unsqueeze(2) +
               x[1].select(2, 1).unsqueeze(2);
      },
      [](X x) { return at::layer_norm(x[0], x[0].size(2), x[1][0][0]); },
      [](X x) {
        return at::group_norm(x[0], x[0].size(1)) * x[1].var({1}, true, true).add(1).rsqrt();
      },
      [](X x) { return at::gelu(x[0]) + at::gelu(x[1], "tanh"); },
      [](X x) { return at::silu(x[0]) + at::mish(x[1]) + at::softplus(x[0], 2, 1); },
      [](X x) { return at::elu(x[0]) + at::celu(x[1], 0.5) + at::leaky_relu(x[0], 0.2); },
      [](X x) { return at::hardswish(x[0] * 3) * at::hardtanh(x[1]); },
      [](X x) {
        return at::glu(at::cat({x[0], x[1]}, 2), 2) + at::prelu(x[0], x[1].select(2, 0)[0]);
      },
      [](X x) { return x[0].cumsum(1).sin() + at::erf(x[1]); },
      [](X x) { return x[0] - std::get<0>(x[1].max(1, true)) + x[1].norm(2, 2, true); },
      [](X x) {
        return x[0].gather(2, x[1].argmax(2, true)) + x[1].masked_fill(x[0].lt(0).logical_not(), 2);
      },
      [](X x) { return x[0].clone().mul_(2).add_(x[1]).relu_(); },
      [](X x) { return at::matmul(x[0], at::matmul(x[1].transpose(1, 2), x[0]).softmax(2)); },
      [](X x) {
        return (x[0].abs() + 1).log().pow(3).tanh() + (x[1].square() + 1).pow(-1.5).log1p().expm1();
      },
  };
  return ops;
}

TEST_P(TunedSeeds, DrawnPrograms) {
  Random random(GetParam());
  const std::vector<std::int64_t> shape{one_of(random, {1, 3, 8}), one_of(random, {3, 5, 18}),
                                        one_of(random, {4, 7, 64, 100, 270})};
  std::vector<std::array<std::int64_t, 3>> program{{GetParam() % std::ssize(ops_on_two()), 0, 1}};
  for (std::int64_t values = 3; values < 8; ++values)
    program.push_back({random.below(std::ssize(ops_on_two())), values - 1, random.below(2)});
  SCOPED_TRACE(testing::PrintToString(std::pair(shape, program)));
  expect_as_in_aten(
      [&](Tensors values) {
        for (const auto& [op, first, second] : program)
          values.push_back(ops_on_two()[op]({values[first], values[second]}) * 0.5 +
                           values[1 - second]);
        return values.back();
      },
      {shape, shape}, GetParam());
}

INSTANTIATE_TEST_SUITE_P(, TunedSeeds, testing::Range(0, 28));

TEST(TunedPasses, WritesThroughViewsAreSeenByAllWhoShareThem) {
  expect_as_in_aten(
      [](const Tensors& x) {
        const at::Tensor images = at::conv2d(x[0], x[1]);
        images.reshape({2, -1}).slice(1, 3, 40).mul_(2);
        const at::Tensor filled = at::zeros({2, 3}, x[0].options());
        filled.select(1, 1).copy_(images.sum({1, 2, 3}));
        const at::Tensor places = images.flatten(1).argmax(1).remainder(3);
        places.slice(0, 1).fill_(2);
        return filled.index_select(1, places) + images.as_strided({2, 2}, {5, 3}, 1);
      },
      {{2, 3, 5, 5}, {16, 3, 2, 2}}, 0, /*keeps_strides=*/true);
}

TEST(TunedPasses, LossesOfLabels) {
  for (const auto reduction : {at::Reduction::None, at::Reduction::Mean, at::Reduction::Sum}) {
    expect_as_in_aten(
        [&](const Tensors& x) {
          const at::Tensor labels = x[1].argmax(1);
          const at::Tensor weights = at::arange(7, x[0].options()) + 1;
          return at::cross_entropy_loss(x[0], labels, weights, reduction, 2) +
                 at::cross_entropy_loss(x[0], labels, {}, reduction, -100, 0.1) +
                 at::mse_loss(x[0], x[1], reduction).mean() +
                 at::binary_cross_entropy_with_logits(x[0], x[1].sigmoid().detach(), {}, {},
                                                      reduction)
                     .mean() +
                 at::embedding(x[0], labels, 3).square().mean();
        },
        {{40, 7}, {40, 7}});
  }
}

TEST(TunedPasses, FunctionsKeepInfinitiesAndNaNAndRoundLittle) {
  using Map = at::Tensor (*)(const at::Tensor&);
  const at::Tensor odd =
      at::tensor({0.0F, 1e-30F, 1e-6F, 0.3F, 1.0F, 20.0F, 87.0F, 89.0F, 1e30F, INFINITY, NAN});
  const at::Tensor numbers = at::cat({odd, -odd, at::linspace(-30, 30, 1001)});
  on_every_instruction_set([&] {
    for (const Map function : std::initializer_list<Map>{
             at::exp, at::expm1, at::log, at::log1p, at::tanh, at::sigmoid, at::sqrt, at::relu,
             at::round, [](const at::Tensor& x) { return x.amax(); }}) {
      const Compiled made =
          compile_and_run([&](const Tensors& x) { return function(x[0]); }, {numbers});
      ASSERT_EQ(made.obstacle, "");
      EXPECT_TRUE(at::allclose(made.results.back(),
                               function(numbers.to(at::kDouble)).to(at::kFloat), 5e-7, 1e-37,
                               /*equal_nan=*/true));
    }
  });
}

TEST(TunedPasses, WhatDependsOnItsNumbersIsNotCompiled) {
  const auto obstacle = [](const Function& function) {
    return compile_and_run(function, {at::ones({4})}).obstacle;
  };
  EXPECT_NE(obstacle([](const Tensors& x) { return x[0] * x[0].sum().item<double>(); }), "");
  EXPECT_NE(obstacle([](const Tensors& x) { return x[0] * *x[0].const_data_ptr<float>(); }), "");
  EXPECT_NE(obstacle([](const Tensors& x) { return x[0].index({x[0] > 0}); }), "");
  EXPECT_NE(obstacle([](const Tensors& x) { return x[0] * at::rand({4}); }), "");
}

TEST(TunedPasses, AnIndexBeyondItsTableFailsTheRun) {
  for (const float index : {-1.0F, 3.0F, NAN}) {
    EXPECT_THROW(
        compile_and_run([](const Tensors& x) { return at::embedding(x[0], x[1].to(at::kLong)); },
                        {at::ones({3, 2}), at::tensor({index})}),
        compiler::RunFailure);
  }
}

TEST(TunedPasses, ARunOfElementwiseOpsAndItsGradientAreOneStep) {
  EXPECT_EQ(compile_and_run([](const Tensors& x) { return (x[0] * 2 + 1).tanh() * x[0].sigmoid(); },
                            {at::ones({50, 70})})
                .steps,
            1);
}

}  // namespace
}  // namespace starling::compiler_test
