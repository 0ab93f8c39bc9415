// Times the three products of a layer's training step on the tuned kernels and on oneDNN, on one
// thread. oneDNN chooses its own layouts, and is not charged for converting to them.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <dnnl.hpp>
#include <functional>

#include "models/backend/cpu/winograd.h"

namespace starling {
namespace {

struct TimedLayer {
  const char* name;
  std::int64_t examples;
  int inputs, outputs;
  int side = 0;  ///< Of a convolution's input; 0 for a dense layer.
  int kernel = 0;
  int padding = 0;

  int output_side() const { return side + (2 * padding) - kernel + 1; }
  double flops() const {
    const double uses = side == 0 ? 1 : output_side() * output_side() * kernel * kernel;
    return 6.0 * static_cast<double>(examples) * inputs * outputs * uses;
  }
};

using Step = std::function<void()>;

Step tuned_dense(const TimedLayer& layer) {
  const auto [name, rows, in, out, side, kernel, padding] = layer;
  return [=, x = AlignedVector<float>(rows * in), earlier = AlignedVector<float>(rows * in),
          y = AlignedVector<float>(rows * out), bias = AlignedVector<float>(out),
          weight = AlignedVector<float>(std::int64_t{in} * out)]() mutable {
    const CpuKernels<float>& kernels = cpu_kernels<float>();
    kernels.affine({rows, out, in, x.data(), weight.data(), bias.data(), y.data()});
    kernels.product({rows, in, out, y.data(), out, 1, weight.data(), earlier.data(), 1, 0});
    kernels.product({out, in, rows, y.data(), 1, out, x.data(), weight.data(), -1, 1});
  };
}

Step onednn_dense(const TimedLayer& layer) {
  const auto [name, rows, in, out, side, kernel, padding] = layer;
  return [=, x = AlignedVector<float>(rows * in), earlier = AlignedVector<float>(rows * in),
          y = AlignedVector<float>(rows * out),
          weight = AlignedVector<float>(std::int64_t{in} * out)]() mutable {
    dnnl::sgemm('N', 'T', rows, out, in, 1, x.data(), in, weight.data(), in, 0, y.data(), out);
    dnnl::sgemm('N', 'N', rows, in, out, 1, y.data(), out, weight.data(), in, 0, earlier.data(),
                in);
    dnnl::sgemm('T', 'N', out, in, rows, -1, y.data(), out, x.data(), in, 1, weight.data(), in);
  };
}

Step tuned_convolution(const TimedLayer& layer) {
  const CpuKernels<float>& kernels = cpu_kernels<float>();
  const int side = layer.output_side();
  const ImageGroup in({layer.inputs, layer.side, layer.side}, layer.padding, layer.examples,
                      kernels.lanes);
  const ImageGroup out({layer.outputs, side, side}, 0, layer.examples, kernels.lanes);
  const std::vector<std::int64_t> taps = in.taps({layer.kernel, layer.kernel});
  const std::int64_t depth = std::ssize(taps);
  const std::int64_t filters = layer.outputs;
  const ChainLayer described{.input = in.shape,
                             .output = out.shape,
                             .window = {layer.kernel, layer.kernel, 1, layer.padding}};
  return [=, &kernels, winograd = Winograd<float>(described, kernels),
          x = AlignedVector<float>(in.numbers), earlier = AlignedVector<float>(in.numbers),
          y = AlignedVector<float>(out.numbers), bias = AlignedVector<float>(filters),
          weight = AlignedVector<float>(filters * depth)]() mutable {
    const Planes<const float> inputs{x.data(), taps.data(), in.line};
    const Planes<const float> errors{y.data(), out.planes.data(), out.line};
    if (Winograd<float>::suits(described)) {
      winograd.forward(weight.data(), bias.data(), in, x.data(), out, y.data());
      winograd.backward(out, y.data(), in, earlier.data());
      winograd.add_gradient(in, x.data(), out, y.data(), -1, 1, weight.data());
      return;
    }
    kernels.stencil({filters,
                     depth,
                     side,
                     out.line,
                     weight.data(),
                     depth,
                     1,
                     inputs,
                     {y.data(), out.planes.data(), out.line},
                     bias.data()});
    std::ranges::fill(earlier, 0);
    kernels.stencil({depth,
                     filters,
                     side,
                     out.line,
                     weight.data(),
                     1,
                     depth,
                     errors,
                     {earlier.data(), taps.data(), in.line},
                     nullptr});
    kernels.correlation({filters, depth, side, out.line, errors, inputs, weight.data(), -1, 1});
  };
}

Step onednn_convolution(const TimedLayer& layer) {
  using Memory = dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto any = [](const Memory::dims& sizes) {
    return Memory::desc(sizes, Memory::data_type::f32, Memory::format_tag::any);
  };
  const Memory::desc x = any({layer.examples, layer.inputs, layer.side, layer.side});
  const Memory::desc w = any({layer.outputs, layer.inputs, layer.kernel, layer.kernel});
  const Memory::desc y =
      any({layer.examples, layer.outputs, layer.output_side(), layer.output_side()});
  const Memory::dims stride{1, 1};
  const Memory::dims pad{layer.padding, layer.padding};
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const dnnl::convolution_forward::primitive_desc forward(engine, dnnl::prop_kind::forward_training,
                                                          kDirect, x, w, y, stride, pad, pad);
  const dnnl::convolution_backward_data::primitive_desc to_inputs(engine, kDirect, x, w, y, stride,
                                                                  pad, pad, forward);
  const dnnl::convolution_backward_weights::primitive_desc to_weights(engine, kDirect, x, w, y,
                                                                      stride, pad, pad, forward);

  std::vector<std::pair<dnnl::primitive, std::unordered_map<int, Memory>>> calls;
  const auto add = [&](const dnnl::primitive_desc& product, std::initializer_list<int> roles) {
    auto& arguments =
        calls.emplace_back(dnnl::primitive(product), std::unordered_map<int, Memory>()).second;
    for (const int role : roles) {
      const Memory& made = arguments[role] =
          Memory(product.query_md(dnnl::query::exec_arg_md, role), engine);
      std::fill_n(static_cast<char*>(made.get_data_handle()), made.get_desc().get_size(), 0);
    }
  };
  add(forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
  add(to_inputs, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC});
  add(to_weights, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS});
  return [calls, engine, stream = dnnl::stream(engine)] {
    for (const auto& [product, arguments] : calls) product.execute(stream, arguments);
  };
}

/// The two take turns, and each gets its fastest time.
void race(const TimedLayer& layer) {
  const std::array steps = layer.side == 0
                               ? std::array{tuned_dense(layer), onednn_dense(layer)}
                               : std::array{tuned_convolution(layer), onednn_convolution(layer)};
  std::array<double, 2> rates{};
  const auto turns = std::max<std::int64_t>(5, std::llround(5e10 / layer.flops()));
  for (std::int64_t turn = 0; turn < 2 * turns; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    steps.at(turn % 2)();
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    rates.at(turn % 2) = std::max(rates.at(turn % 2), layer.flops() / taken.count());
  }
  std::printf("%-34s %8.0f %8.0f\n", layer.name, rates[0], rates[1]);
}

}  // namespace
}  // namespace starling

int main() {  // NOLINT(bugprone-exception-escape)
  std::printf("%-34s %8s %8s\n", "GFLOP/s", "tuned", "oneDNN");
  for (const starling::TimedLayer& layer : std::initializer_list<starling::TimedLayer>{
           {"dense 784 to 200, batch 10", 10, 784, 200},
           {"dense 9,216 to 128, batch 10", 10, 9216, 128},
           {"5x5, 1 to 6 at 28, batch 16", 16, 1, 6, 28, 5},
           {"5x5, 6 to 16 at 12, batch 16", 16, 6, 16, 12, 5},
           {"3x3, 16 to 32 at 14, batch 32", 32, 16, 32, 14, 3, 1},
           {"3x3, 32 to 64 at 26, batch 10", 10, 32, 64, 26, 3},
           {"5x5, 32 to 64 at 14, batch 10", 10, 32, 64, 14, 5, 2},
           {"3x3, 64 to 64 at 32, batch 32", 32, 64, 64, 32, 3, 1},
           {"3x3, 128 to 128 at 16, batch 32", 32, 128, 128, 16, 3, 1},
           {"3x3, 512 to 512 at 4, batch 32", 32, 512, 512, 4, 3, 1}})
    starling::race(layer);
}
