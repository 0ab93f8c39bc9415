#pragma once

#include <memory>

#include "devices/api/profile.h"
#include "devices/messaging/message.h"
#include "models/ops/optimizer.h"

namespace starling {

class Participant;
class RoundSum;
class SynchronousServer;

/// How a trainer comes by gradients. As it stands, each is the mean over a minibatch.
class GradientEstimator {
 public:
  virtual ~GradientEstimator() = default;

  /// How many examples the time and the FLOPs of these batches are charged for.
  virtual std::int64_t examples_worked_on(const Batches& batches, std::int64_t examples) const {
    return batches.examples_seen(examples);
  }
  /// Hears of batches before they are computed, and may refuse them.
  virtual void note_batches(const Participant& /*device*/, const Batches& /*batches*/,
                            std::int64_t /*examples*/) {}
  virtual Weights estimate(const Weights& model, const Examples& examples, const Batches& batch,
                           const Loss& loss) const {
    return gradient(model, examples, batch, loss);
  }
  virtual Weights train(Optimizer& optimizer, const Weights& model, const Examples& examples,
                        const Batches& batches, const Loss& loss, double gain,
                        const Correction& correction) const {
    return optimizer.train(model, examples, batches, loss, gain, correction);
  }
};

/// Decides, for a whole run, what may be learned from devices' examples. As it stands it allows
/// everything.
class Safeguard {
 public:
  /// One that any run may share.
  static Safeguard& none();

  virtual ~Safeguard() = default;

  /// Whether values that derive from examples are marked. See Value::is_private.
  virtual bool marks_examples() const { return false; }
  /// Takes out of a device's profile what others may not see.
  virtual void censor(Profile& /*profile*/) const {}
  virtual GradientEstimator& estimator() { return plain_; }
  /// The sum of a server's rounds. `chosen` is that of its strategy, or null for the plain one.
  virtual std::unique_ptr<RoundSum> round_sum(SynchronousServer& server,
                                              std::unique_ptr<RoundSum> chosen);

  /// Whether a device may read a marked number.
  virtual bool lets_read(const Participant& /*device*/, const LazyNumber& /*number*/) {
    return false;
  }
  /// Whether what a device has chosen to do may follow from a marked number.
  virtual bool knows_secrets(const Participant& /*device*/) const { return false; }
  /// These two throw a RunError for a message that may not be sent, or a model that may not be
  /// scored.
  virtual void check_message(const Participant& /*sender*/, const Message& /*message*/) const {}
  virtual void check_model(const Participant& /*device*/) const {}

 private:
  GradientEstimator plain_;
};

}  // namespace starling
