#pragma once

#include "experiments/run/world.h"

namespace starling {

/// Scores each device that is not faulty on examples of its own: those that it holds out under
/// data.local_test, or else its user's test examples.
class PersonalScorer {
 public:
  /// A device with the handle of its scores.
  using Handles = std::vector<std::pair<DeviceId, Value>>;

  /// It makes every such device, so no observer may be at work in the graph.
  PersonalScorer(World& world, const EvaluationPlan& plan);

  /// Adds the ops that score the present models.
  Handles ask();
  /// Fills in the rows of the devices, and the scores of all together.
  void read(const Handles& handles, Evaluation& evaluation) const;

 private:
  struct Scored {
    DeviceId id = kNobody;
    DeviceId server = kNobody;     ///< The one whose model it builds on, if any.
    Examples held_out;             ///< Unset if its user's are taken.
    std::uint64_t last_model = 0;  ///< An unchanged model is scored once.
    Value last_scores;
  };

  World* world_;
  const EvaluationPlan* plan_;
  std::vector<Scored> devices_;
};

/// The model that a device would use. `server` is the one that it follows, or nobody.
Weights personal_model_of(World& world, DeviceId device, DeviceId server);

inline constexpr const char* kWorstTenthColumn = "personal_accuracy_worst_tenth";

}  // namespace starling
