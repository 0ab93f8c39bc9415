#pragma once

#include "models/backend/cpu/compiler/steps.h"

namespace starling::compiler {

/// A graph as a list of kernel calls, with a place in one arena for each of its values. A run
/// allocates nothing, and any number of threads may run it at once.
template <class T>
class Plan {
 public:
  /// It uses the graph up. `images` is an input [examples, pixels] that a run may give as stored
  /// bytes instead. What cannot be planned is a std::invalid_argument.
  Plan(Graph& graph, const std::optional<View>& images, const CpuKernels<T>& kernels);

  /// Of the arena, which is the frame's first region.
  Index bytes() const { return bytes_ + (scratch_ * Index{sizeof(T)}); }
  std::size_t steps() const { return steps_.size(); }
  /// Whether a run must give Frame::pixels, in place of the region of the images.
  bool reads_pixels() const { return reads_pixels_; }

  void run(Frame<T>& frame) const;
  /// One of the graph's results, after a run.
  const T* result(const Frame<T>& frame, std::size_t place) const {
    return frame.at(results_[place]);
  }

 private:
  std::vector<std::pair<std::unique_ptr<const Step<T>>, Index>> steps_;  ///< With their repeats.
  std::vector<Address> results_;
  Index bytes_ = 0, scratch_ = 0;
  bool reads_pixels_ = false;
};

}  // namespace starling::compiler
