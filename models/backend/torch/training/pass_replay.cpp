#include "models/backend/torch/training/pass_replay.h"

#include "models/scoring/scores.h"
#include "sim/base/prefetch.h"

namespace starling {

template <class T>
T* PassReplay<T>::fill(PassRegion region, std::int64_t count) {
  T* numbers = with_room(inputs_.at(region), count);
  frame_.regions[region] = numbers;
  return numbers;
}

template <class T>
void PassReplay<T>::start(const T* weights, const Loss& loss, const FunctionInputs& inputs,
                          bool is_training) {
  frame_.regions.resize(kFunctionRegions);
  frame_.regions[compiler::kWeights] = weights;
  function_inputs_.clear();
  for (const std::vector<at::Tensor>* tensors : {&inputs.frozen, &inputs.given}) {
    for (const at::Tensor& tensor : *tensors) {
      if (!tensor.defined()) continue;
      function_inputs_.push_back(tensor.to(c10::CppTypeToScalarType<T>::value).contiguous());
      frame_.regions.push_back(function_inputs_.back().const_data_ptr());
    }
  }
  places_ = inputs.places.empty() ? nullptr : inputs.places.front().get();
  flips_labels_ = loss.flip_labels;
  is_training_ = is_training;
  if (loss.only_labels.empty()) return;
  T* mask = fill(kLogitMaskRegion, data_->classes);
  for (Label label = 0; label < data_->classes; ++label)
    mask[label] = std::ranges::count(loss.only_labels, label) > 0 ? 1 : 0;
}

template <class T>
void PassReplay<T>::read_targets(std::span<const ExampleId> examples) {
  const std::int64_t count = std::ssize(examples);
  std::ranges::transform(examples, fill(kLabelsRegion, count), [&](ExampleId example) {
    return static_cast<T>(flips_labels_ ? data_->classes - 1 - split_->labels[example]
                                        : split_->labels[example]);
  });
  if (places_ != nullptr)
    std::ranges::transform(examples, fill(kPlacesRegion, count),
                           [&](ExampleId example) { return static_cast<T>(places_->at(example)); });
  if (split_->targets.empty()) return;
  T* next = fill(kTargetsRegion, count * data_->targets_each);
  for (const ExampleId example : examples)
    next = std::ranges::copy(targets_of(*data_, *split_, example), next).out;
}

template <class T>
void PassReplay<T>::run(const TracedPass& pass, const Part& part,
                        std::span<const std::int64_t> counted) {
  const std::span<const ExampleId> examples = part.examples();
  const std::int64_t features = data_->shape.numbers();
  if (pass.compiled->plan<T>().reads_pixels()) {
    const bool is_in_cache = examples.data() == batch_fetched_;
    stored_images_.clear();
    for (const ExampleId example : examples) {
      stored_images_.push_back(&split_->pixels[example * features]);
      if (!is_in_cache) prefetch(stored_images_.back(), features);
    }
    frame_.pixels = stored_images_.data();
  } else {
    reader_.read(part.batch, part.first, part.count, is_training_,
                 fill(kFeaturesRegion, part.count * features));
  }
  read_targets(examples);
  if (!counted.empty()) std::ranges::copy(counted, fill(kPlacesRegion, std::ssize(counted)));
  frame_.draws = {{&part.batch.key, 1}, part.batch.piece_length, part.first};
  frame_.lookahead = &lookahead_;
  pass.compiled->run(frame_, arena_);
  batch_fetched_ = lookahead_.first == lookahead_.end ? batch_to_fetch_ : nullptr;
  batch_to_fetch_ = nullptr;
  lookahead_ = {};
}

template <class T>
void PassReplay<T>::run_singly(const TracedPass& pass, std::span<const ExampleId> examples,
                               std::span<const std::int64_t> keys, std::span<const double> shares,
                               double limit) {
  const std::int64_t features = data_->shape.numbers();
  T* row = fill(kFeaturesRegion, std::ssize(examples) * features);
  for (std::size_t i = 0; i < examples.size(); ++i, row += features)
    reader_.read({examples.subspan(i, 1), keys[i]}, 0, 1, true, row);
  read_targets(examples);
  std::ranges::copy(shares, fill(kLossSharesRegion, std::ssize(shares)));
  *fill(kLimitRegion, 1) = static_cast<T>(limit);
  frame_.draws = {keys};
  pass.compiled->run(frame_, arena_);
}

template <class T>
void PassReplay<T>::look_ahead_to(std::span<const T> weights, std::span<const ExampleId> batch) {
  // More would push what the present step needs out of the cache.
  constexpr std::size_t kMostBytes = 128 << 10;
  const std::int64_t features = data_->shape.numbers();
  needed_next_.clear();
  std::size_t total = 0;
  const auto need = [&](auto numbers) {
    total += numbers.size_bytes();
    const auto* first = reinterpret_cast<const char*>(numbers.data());
    if (total <= kMostBytes && !numbers.empty())
      needed_next_.push_back({first, first + numbers.size_bytes()});
  };
  need(weights);
  for (const ExampleId example : batch) {
    prefetch(split_->labels[example]);
    if (split_->pixels.empty()) {
      need(split_->numbers.subspan(split_->windows.first_number(example, features), features));
    } else {
      need(split_->pixels.subspan(example * features, features));
    }
  }
  // A first touch waits while its page is looked up. Side by side, these waits overlap.
  for (const Lookahead::Stretch& stretch : needed_next_) {
    __builtin_prefetch(stretch.next, 0, 2);
    __builtin_prefetch(stretch.end - 1, 0, 2);
  }
  batch_to_fetch_ = total <= kMostBytes ? batch.data() : nullptr;
  lookahead_ = {needed_next_.data(), needed_next_.data() + needed_next_.size()};
}

template class PassReplay<float>;
template class PassReplay<double>;

}  // namespace starling
