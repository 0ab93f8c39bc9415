#pragma once

#include "models/backend/cpu/input_rows.h"
#include "models/backend/torch/training/pass_tracer.h"

namespace starling {

/// One thread's memory for running compiled passes, and what fills their inputs.
template <class T>
class PassReplay {
 public:
  /// Some consecutive examples of a minibatch.
  struct Part {
    Minibatch batch;
    std::int64_t first = 0, count = 0;

    std::span<const ExampleId> examples() const { return batch.examples.subspan(first, count); }
  };

  PassReplay(const Dataset& data, const Split& split)
      : sink(cpu_kernels<T>()),
        data_(&data),
        split_(&split),
        reader_(data, split, cpu_kernels<T>()) {
    frame_.sink = &sink;
  }
  PassReplay(const PassReplay&) = delete;
  PassReplay& operator=(const PassReplay&) = delete;

  /// What the next runs have in common. It must all outlive them.
  void start(const T* weights, const Loss& loss, const FunctionInputs& inputs, bool is_training);
  /// `counted` are the part's counted places, if its pass has those.
  void run(const TracedPass& pass, const Part& part, std::span<const std::int64_t> counted);
  /// For clipping. Each example has a key, and a share that its loss is multiplied by.
  void run_singly(const TracedPass& pass, std::span<const ExampleId> examples,
                  std::span<const std::int64_t> keys, std::span<const double> shares, double limit);
  std::vector<at::Tensor> results(const TracedPass& pass) const {
    return pass.compiled->results(frame_);
  }

  /// Has the next run bring into the cache what the one after it will read.
  void look_ahead_to(std::span<const T> weights, std::span<const ExampleId> batch);

  compiler::GradientSink<T> sink;

 private:
  /// The memory of a region, with room for so many numbers.
  T* fill(PassRegion region, std::int64_t count);
  void read_targets(std::span<const ExampleId> examples);

  const Dataset* data_;
  const Split* split_;
  InputRows<T> reader_;
  compiler::Frame<T> frame_;
  at::Tensor arena_;
  std::array<AlignedVector<T>, kFunctionRegions> inputs_;
  std::vector<at::Tensor> function_inputs_;
  const std::unordered_map<ExampleId, std::int64_t>* places_ = nullptr;
  bool flips_labels_ = false, is_training_ = false;

  std::vector<const std::uint8_t*> stored_images_;
  std::vector<Lookahead::Stretch> needed_next_;
  Lookahead lookahead_;
  const ExampleId* batch_to_fetch_ = nullptr;
  const ExampleId* batch_fetched_ = nullptr;  ///< It is only compared, since it may be gone.
};

}  // namespace starling
