#include "models/backend/torch/tracing/compiled_pass.h"

#include <ATen/ATen.h>

#include "sim/io/strings.h"

namespace starling::compiler {

CompiledPass::CompiledPass(at::ScalarType type, int given_regions, bool keeps_strides,
                           const std::function<Traced(Recorder&)>& trace)
    : given_regions_(given_regions) {
  try {
    Recorder recorder(type, given_regions, keeps_strides);
    Graph& graph = recorder.graph;
    const Traced traced = trace(recorder);
    for (const at::Tensor& result : traced.results) {
      const bool is_other = recorder.is_hollow(result) && !recorder.is_held_as_numbers(result);
      graph.results.push_back(is_other ? recorder.stored(result.detach().contiguous())
                                       : graph.contiguous(recorder.read(result)));
      outputs_.push_back({extents_of(result.sizes()), result.scalar_type(),
                          is_other ? result.scalar_type() : type});
    }
    std::optional<View> images;
    if (traced.images.defined()) images = recorder.stored(traced.images.flatten(1));
    if (type == at::kDouble) {
      plan_.emplace<Plan<double>>(graph, images, cpu_kernels<double>());
    } else {
      plan_.emplace<Plan<float>>(graph, images, cpu_kernels<float>());
    }
    constexpr Index kBytesOfANode = 512;
    weight_ = std::ssize(graph.nodes) * kBytesOfANode;
    constants_ = std::move(recorder.constants);
    for (const at::Tensor& constant : constants_)
      weight_ += constant.use_count() == 1 ? static_cast<Index>(constant.nbytes()) : 0;
    library_flops_ = std::move(recorder.library_flops);
  } catch (const c10::Error& error) {
    obstacle_ = split(error.what_without_backtrace(), '\n').front();
  } catch (const std::logic_error& error) {
    obstacle_ = error.what();
  } catch (const Untraceable& error) {
    obstacle_ = error.what();
  }
}

template <class T>
void CompiledPass::run(Frame<T>& frame, at::Tensor& arena) const {
  const Plan<T>& own = plan<T>();
  if (!arena.defined() || arena.numel() < own.bytes()) {
    arena.reset();
    arena = at::empty({own.bytes()}, at::kByte);
  }
  frame.regions.resize(given_regions_);
  frame.regions[kArena] = arena.const_data_ptr();
  for (const at::Tensor& constant : constants_) frame.regions.push_back(constant.const_data_ptr());
  own.run(frame);
}

template <class T>
std::vector<at::Tensor> CompiledPass::results(const Frame<T>& frame) const {
  std::vector<at::Tensor> copies;
  for (const Output& output : outputs_) {
    const at::Tensor copy = at::detail::empty_cpu(as_array(output.sizes), output.held_as);
    if (copy.numel() > 0)
      std::memcpy(copy.data_ptr(), plan<T>().result(frame, copies.size()), copy.nbytes());
    copies.push_back(copy.to(output.type));
  }
  return copies;
}

template void CompiledPass::run(Frame<float>&, at::Tensor&) const;
template void CompiledPass::run(Frame<double>&, at::Tensor&) const;
template std::vector<at::Tensor> CompiledPass::results(const Frame<float>&) const;
template std::vector<at::Tensor> CompiledPass::results(const Frame<double>&) const;

}  // namespace starling::compiler
