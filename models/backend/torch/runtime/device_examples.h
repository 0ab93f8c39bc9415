#pragma once

#include <memory>
#include "models/backend/common/minibatches.h"
#include "models/backend/torch/runtime/runtime.h"

namespace starling {

/// A split's features or targets, as a view with a row for each example.
class ExampleRows {
 public:
  ExampleRows() = default;
  /// `stored` has one axis. `are_windows` says whether Split::windows applies to it.
  ExampleRows(const at::Tensor& stored, const Split& split, bool are_windows);

  bool defined() const { return rows_.defined(); }
  /// A copy of the rows of these examples.
  at::Tensor of(const at::Tensor& examples) const;
  /// Among windows, it also has those that start between two examples.
  const at::Tensor& all() const { return rows_; }

 private:
  at::Tensor rows_;
  at::Tensor row_of_example_;  ///< It is undefined unless they are windows.
};

/// One split of the data on the device. It makes the inputs of a pass, and knows no model.
class DeviceExamples {
 public:
  /// A stretch of each model's examples. A model that has too few is padded with its first.
  struct Chunk {
    at::Tensor features;  ///< [examples, models, channels, height, width]
    at::Tensor labels;    ///< [examples, models]
    at::Tensor targets;   ///< [examples, models, targets], unless the task is classification.
    at::Tensor mask;      ///< Undefined unless there is padding; see task_losses.h.
  };
  struct Stretch {
    std::int64_t first = 0;
    std::int64_t count = 0;  ///< It may reach past the end.
  };

  DeviceExamples(const Runtime& runtime, const Dataset& data, const Split& split);

  bool have_targets() const { return targets_.defined(); }
  /// Whether a model gets the stored bytes over 255, in training and in evaluation.
  bool are_plain_pixels() const {
    return !split_->pixels.empty() && !mean_.defined() && data_->augmentation.crop == 0 &&
           !data_->augmentation.flip;
  }

  /// The length of the longest sequence in that stretch.
  std::int64_t longest_of(const ExamplesPerModel& examples, Stretch stretch) const;
  /// Cuts sequences down to that length.
  void trim(Chunk& chunk, std::int64_t length) const;
  void trim(Chunk& chunk, const ExamplesPerModel& examples, Stretch stretch) const {
    trim(chunk, longest_of(examples, stretch));
  }
  /// All the inputs of a model.
  std::vector<at::Tensor> inputs_for(const ModelGraph& graph, const Chunk& chunk) const;
  /// The features as this input of a model takes them.
  at::Tensor features_for(const GraphInput& input, const Chunk& chunk) const;

  /// Without their features, and without the targets that only a module's own loss reads.
  Chunk targets_of_all(const ExamplesPerModel& examples) const;
  /// Without a mask, since the caller drops what the padding gives.
  Chunk for_evaluation(const ExamplesPerModel& examples, Stretch stretch) const;
  /// Augmented, and with labels flipped where a loss says so. See examples_in_a_piece().
  Chunk for_training(const MinibatchPerModel& minibatches, Stretch stretch,
                     std::int64_t piece_length) const;

 private:
  /// As one list, with the models side by side.
  at::Tensor rows_of(const ExamplesPerModel& examples, Stretch stretch) const;
  Chunk targets_at(const at::Tensor& rows, std::int64_t models, bool only_labels) const;
  Chunk gather(const ExamplesPerModel& examples, Stretch stretch) const;
  void redraw(const at::Tensor& features, const MinibatchPerModel& minibatches,
              std::int64_t first) const;
  void normalize(const at::Tensor& features) const;
  at::Tensor augment(const at::Tensor& images, const MinibatchPerModel& minibatches,
                     std::int64_t first, std::int64_t piece_length) const;

  const Runtime* runtime_;
  const Dataset* data_;
  const Split* split_;
  std::shared_ptr<const ExampleRows> features_;
  ExampleRows targets_;
  at::Tensor labels_, mean_, deviation_;
};

}  // namespace starling
