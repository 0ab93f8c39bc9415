#pragma once

#include "models/backend/torch/runtime/device_examples.h"

namespace starling {

/// A task's loss, and what its metrics need, from the outputs of several models.
class Objective {
 public:
  /// Each output has the models along its first axis. Sums are done in `type`.
  Objective(const Dataset& data, const DeviceExamples::Chunk& chunk,
            const std::vector<at::Tensor>& outputs, at::ScalarType type);

  /// As [models, examples]. In next-token it is a mean over all the places, where a target that is
  /// left out adds 0.
  at::Tensor losses() const;
  /// As [models, examples, numbers]: the loss, in classification the predicted label, in next-token
  /// the example's weight, and then what Predictions::outputs holds.
  at::Tensor records() const;
  /// In next-token, how many of an example's last targets are predicted.
  std::int64_t places() const { return outputs_.front().size(2); }

 private:
  /// For next-token, whose model may predict only the token after the window.
  at::Tensor true_tokens() const;

  TaskKind task_;
  at::Tensor labels_, targets_;
  std::vector<at::Tensor> outputs_;  ///< Each is [models, examples, ...].
};

}  // namespace starling
