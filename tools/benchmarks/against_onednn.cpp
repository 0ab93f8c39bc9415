// Times the three products of a layer's training step on Starling's kernels and on oneDNN, on one
// thread. oneDNN chooses its own layouts, and is not charged for converting to them.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <dnnl.hpp>
#include <functional>
#include <string_view>

#include "models/backend/cpu/compiler/image_operations.h"
#include "models/backend/cpu/compiler/operations.h"
#include "models/backend/cpu/compiler/plan.h"

namespace starling {
namespace {

using Memory = dnnl::memory;
using Pass = std::function<void()>;

/// A dense layer is a convolution of one pixel.
struct TimedLayer {
  const char* name;
  Index examples, inputs, outputs;
  SlidingWindow::Pair size{1, 1}, kernel{1, 1};
  Index stride = 1, padding = 0, groups = 1;

  SlidingWindow window() const {
    return {kernel, {stride, stride}, {kernel[0] > 1 ? padding : 0, padding}};
  }
  Memory::dims input() const { return {examples, inputs, size[0], size[1]}; }
  Memory::dims filters() const { return {outputs, inputs / groups, kernel[0], kernel[1]}; }
  Memory::dims output() const {
    const auto length = [&](std::size_t axis) {
      return ((size[axis] + (2 * window().padding[axis]) - kernel[axis]) / stride) + 1;
    };
    return {examples, outputs, length(0), length(1)};
  }
  double flops() const {
    return 6 * static_cast<double>(examples * outputs * output()[2] * output()[3] * filters()[1] *
                                   window().taps());
  }
};

Pass compiled(const TimedLayer& layer) {
  using namespace compiler;
  const auto extents = [](const Memory::dims& sizes) {
    return Extents(sizes.begin(), sizes.end());
  };
  ConvolutionShape shape = convolution_shape(extents(layer.input()), extents(layer.output()),
                                             layer.window(), layer.groups);
  shape.has_examples_last = suits_examples_last(shape, false, cpu_kernels<float>().lanes);
  Graph graph;
  const auto images = [&](int region, const Memory::dims& sizes) {
    View view = graph.given(region, extents(sizes));
    view.strides = dense_strides(
        view.sizes, shape.has_examples_last ? Extents{1, 2, 3, 0} : Extents{0, 2, 3, 1});
    return view;
  };
  const View filters = graph.given(kWeights, extents(layer.filters()));
  const View input = images(kWeights + 1, layer.input());
  const View errors = images(kWeights + 2, layer.output());
  for (const View& result :
       {convolve(shape, input, filters, {}), gradient_of_images(shape, errors, filters)})
    graph.results.push_back(result.permuted(result.order()));
  sink(gradient_of_filters(shape, input, errors), 0);
  const auto plan = std::make_shared<const Plan<float>>(graph, std::nullopt, cpu_kernels<float>());
  std::vector<AlignedVector<float>> regions;
  for (const Index count :
       {plan->bytes() / Index{sizeof(float)}, filters.count(), input.count(), errors.count()})
    regions.emplace_back(count);
  return [plan, regions]() mutable {
    GradientSink<float> gradient(cpu_kernels<float>());
    gradient.blend_into({regions[kWeights].data(), regions[kWeights].data(), -1, 1}, {});
    Frame<float> frame{.sink = &gradient};
    for (const AlignedVector<float>& region : regions) frame.regions.push_back(region.data());
    plan->run(frame);
  };
}

/// Primitives, each with memory of its own for all that it takes.
class Primitives {
 public:
  void add(const dnnl::primitive_desc& described) {
    auto& arguments =
        calls_.emplace_back(dnnl::primitive(described), std::unordered_map<int, Memory>()).second;
    for (const int role : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_DIFF_SRC,
                           DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST}) {
      const Memory::desc shape = described.query_md(dnnl::query::exec_arg_md, role);
      if (shape.is_zero()) continue;
      std::fill_n(static_cast<char*>((arguments[role] = Memory(shape, engine)).get_data_handle()),
                  shape.get_size(), 0);
    }
  }
  void operator()() const {
    for (const auto& [primitive, arguments] : calls_) primitive.execute(stream_, arguments);
  }

  dnnl::engine engine{dnnl::engine::kind::cpu, 0};

 private:
  dnnl::stream stream_{engine};
  std::vector<std::pair<dnnl::primitive, std::unordered_map<int, Memory>>> calls_;
};

Pass by_onednn(const TimedLayer& layer) {
  Primitives calls;
  const dnnl::engine& engine = calls.engine;
  const auto any = [](const Memory::dims& sizes) {
    return Memory::desc(sizes, Memory::data_type::f32, Memory::format_tag::any);
  };
  if (layer.size == SlidingWindow().size) {
    const Memory::desc x = any({layer.examples, layer.inputs});
    const Memory::desc w = any({layer.outputs, layer.inputs});
    const Memory::desc y = any({layer.examples, layer.outputs});
    const dnnl::inner_product_forward::primitive_desc forward(
        engine, dnnl::prop_kind::forward_training, x, w, y);
    calls.add(forward);
    calls.add(dnnl::inner_product_backward_data::primitive_desc(engine, x, w, y, forward));
    calls.add(dnnl::inner_product_backward_weights::primitive_desc(engine, x, w, y, forward));
    return calls;
  }
  Memory::dims filters = layer.filters();
  filters.front() /= layer.groups;
  if (layer.groups > 1) filters.insert(filters.begin(), layer.groups);
  const Memory::desc x = any(layer.input());
  const Memory::desc w = any(filters);
  const Memory::desc y = any(layer.output());
  const Memory::dims stride{layer.stride, layer.stride};
  const Memory::dims pad{layer.window().padding[0], layer.padding};
  constexpr auto kAuto = dnnl::algorithm::convolution_auto;
  const dnnl::convolution_forward::primitive_desc forward(engine, dnnl::prop_kind::forward_training,
                                                          kAuto, x, w, y, stride, pad, pad);
  calls.add(forward);
  calls.add(dnnl::convolution_backward_data::primitive_desc(engine, kAuto, x, w, y, stride, pad,
                                                            pad, forward));
  calls.add(dnnl::convolution_backward_weights::primitive_desc(engine, kAuto, x, w, y, stride, pad,
                                                               pad, forward));
  return calls;
}

/// The two take turns, and each gets its fastest time.
void race(const TimedLayer& layer) {
  const std::array passes{compiled(layer), by_onednn(layer)};
  std::array<double, 2> rates{};
  const auto turns = std::clamp<Index>(std::llround(1e10 / layer.flops()), 5, 1000);
  for (Index turn = 0; turn < 2 * turns; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    passes.at(turn % 2)();
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    rates.at(turn % 2) = std::max(rates.at(turn % 2), layer.flops() / taken.count());
  }
  std::printf("%-44s %8.0f %8.0f\n", layer.name, rates[0], rates[1]);
}

}  // namespace
}  // namespace starling

/// An argument picks the layers whose names have it.
int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  std::printf("%-44s %8s %8s\n", "GFLOP/s", "Starling", "oneDNN");
  for (const starling::TimedLayer& layer : std::initializer_list<starling::TimedLayer>{
           {"dense 784 to 200, batch 10", 10, 784, 200},
           {"dense 9,216 to 128, batch 10", 10, 9216, 128},
           {"dense 128 to 128, batch 16", 16, 128, 128},
           {"dense 768 to 3,072, batch 1,024", 1024, 768, 3072},
           {"1x1, 64 to 128 at 16, batch 20", 20, 64, 128, {16, 16}},
           {"5x5, 1 to 6 at 28, batch 32", 32, 1, 6, {28, 28}, {5, 5}},
           {"5x5, 6 to 16 at 12, batch 32", 32, 6, 16, {12, 12}, {5, 5}},
           {"5x5, 32 to 64 at 14, batch 10", 10, 32, 64, {14, 14}, {5, 5}, 1, 2},
           {"3x3, 3 to 32 at 32, batch 20", 20, 3, 32, {32, 32}, {3, 3}, 1, 1},
           {"3x3, 16 to 16 at 32, batch 8", 8, 16, 16, {32, 32}, {3, 3}, 1, 1},
           {"3x3, 16 to 32 at 14, batch 32", 32, 16, 32, {14, 14}, {3, 3}, 1, 1},
           {"3x3, 32 to 64 at 26, batch 10", 10, 32, 64, {26, 26}, {3, 3}},
           {"3x3, 64 to 64 at 32, batch 16", 16, 64, 64, {32, 32}, {3, 3}, 1, 1},
           {"3x3, 128 to 128 at 16, batch 16", 16, 128, 128, {16, 16}, {3, 3}, 1, 1},
           {"3x3, 256 to 256 at 8, batch 16", 16, 256, 256, {8, 8}, {3, 3}, 1, 1},
           {"3x3, 512 to 512 at 4, batch 16", 16, 512, 512, {4, 4}, {3, 3}, 1, 1},
           {"stride 2, 3x3, 16 to 32 at 32, batch 20", 20, 16, 32, {32, 32}, {3, 3}, 2, 1},
           {"stride 2, 3x3, 256 to 512 at 8, batch 16", 16, 256, 512, {8, 8}, {3, 3}, 2, 1},
           {"stride 2, 7x7, 3 to 64 at 64, batch 8", 8, 3, 64, {64, 64}, {7, 7}, 2, 3},
           {"depthwise 3x3, 64 at 16, batch 20", 20, 64, 64, {16, 16}, {3, 3}, 1, 1, 64},
           {"depthwise, stride 2, 3x3, 32 at 32, batch 20", 20, 32, 32, {32, 32}, {3, 3}, 2, 1, 32},
           {"depthwise 7x7, 96 at 8, batch 20", 20, 96, 96, {8, 8}, {7, 7}, 1, 3, 96},
           {"4 groups, 3x3, 64 to 64 at 16, batch 16", 16, 64, 64, {16, 16}, {3, 3}, 1, 1, 4},
           {"1-D of 9, 32 to 64 at 60, batch 10", 10, 32, 64, {1, 60}, {1, 9}}}) {
    if (count < 2 || std::string_view(layer.name).find(arguments[1]) != std::string_view::npos)
      starling::race(layer);
  }
}
