#pragma once

#include "experiments/run/world.h"

namespace starling {

/// Scores each device that is not faulty on the examples that it holds out. See data.local_test.
class PersonalScorer {
 public:
  /// A device with the handle of its scores.
  using Handles = std::vector<std::pair<DeviceId, Value>>;

  /// It makes every such device, so no observer may be at work in the graph.
  explicit PersonalScorer(World& world);

  /// Adds the ops that score the present models.
  Handles ask();
  /// Fills in the rows of the devices, and the scores of all together.
  void read(const Handles& handles, const TaskMetrics& metrics, Evaluation& evaluation) const;

 private:
  struct Scored {
    DeviceId id = kNobody;
    DeviceId server = kNobody;  ///< The one whose model it builds on, if any.
    Examples held_out;
    std::uint64_t last_model = 0;  ///< An unchanged model is scored once.
    Value last_scores;
  };

  World* world_;
  std::vector<Scored> devices_;
};

inline constexpr const char* kWorstTenthColumn = "personal_accuracy_worst_tenth";

}  // namespace starling
