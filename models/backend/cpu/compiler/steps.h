#pragma once

#include "models/backend/cpu/compiler/gradient_sink.h"
#include "models/backend/cpu/compiler/memory_plan.h"

namespace starling::compiler {

/// Where the random numbers of some consecutive examples of a minibatch come from.
struct DrawKeys {
  std::span<const std::int64_t> keys;  ///< One for each repeat of a node.
  Index piece_length = 1;              ///< See examples_in_a_piece().
  Index first_example = 0;
};

/// What one run of a plan works on.
template <class T>
struct Frame {
  T* at(const Address& address, Index repeat = 0) const {
    auto* start = static_cast<std::byte*>(const_cast<void*>(regions[address.region]));
    return reinterpret_cast<T*>(start + address.offset + (repeat * address.repeat_stride));
  }

  std::vector<const void*> regions;
  T* scratch = nullptr;
  GradientSink<T>* sink = nullptr;
  DrawKeys draws;
  const std::uint8_t* const* pixels = nullptr;  ///< See Plan::reads_pixels().
  Lookahead* lookahead = nullptr;
};

/// One call of a kernel, with all but its memory worked out. It has no state.
template <class T>
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(const Frame<T>& frame, Index repeat) const = 0;
  /// The numbers of scratch memory that it needs.
  virtual Index scratch() const { return 0; }
};

/// What steps are made from. The steps of a plan share equal tables, since a recurrence has
/// hundreds with the same.
template <class T>
struct StepContext {
  const MemoryPlan* memory;
  const CpuKernels<T>* kernels;
  std::map<std::vector<Index>, std::shared_ptr<const std::vector<Index>>> row_tables;
  std::map<std::array<Index, 3>, std::shared_ptr<const std::vector<DepthStep>>> depth_tables;
};

template <class T>
std::unique_ptr<const Step<T>> make_loop_step(PlannedLoop planned, const StepContext<T>& context);
template <class T>
std::unique_ptr<const Step<T>> make_product_step(const Node& node, StepContext<T>& context);
/// For any other node.
template <class T>
std::unique_ptr<const Step<T>> make_step(const Node& node, const StepContext<T>& context);

/// Whether a PixelLayer can do this node, if `features` are stored images.
bool suits_pixel_layer(const Node& node, int features);
template <class T>
std::unique_ptr<const Step<T>> make_pixel_step(const Node& node, const StepContext<T>& context);

}  // namespace starling::compiler
