// Public API.
#pragma once

#include <any>
#include <vector>

#include "models/data/dataset.h"
#include "models/ops/handles.h"

namespace starling {

/// (weights) -> std::vector<Scores> on the test examples, one for each set of labels: the goal,
/// and then any groups. If there are validation examples, the goal's score on those comes last.
struct EvaluateOp {
  static constexpr OpName kOp{OpCode{10}, "evaluate"};
  int size = 0;
  std::vector<Labels> label_sets;
  int user = -1;  ///< If set, only this user's test examples count.
};

inline Value evaluate(const Weights& model, std::vector<Labels> label_sets, int user = -1) {
  return detail::add_op(*model.space, EvaluateOp{model.size, std::move(label_sets), user},
                        {&model.value}, 0);
}

/// (weights, examples of the training split) -> std::vector<Scores>, of one
struct ScoreOp {
  static constexpr OpName kOp{OpCode{25}, "score"};
  int size = 0;
  std::int64_t examples = 0;
};

inline Value score_on(const Weights& model, const Examples& examples) {
  return detail::add_op(*model.space, ScoreOp{model.size, examples.count},
                        {&model.value, &examples.value}, 0);
}

/// (weights, examples) -> std::vector<double> of their mean loss
struct LossOp {
  static constexpr OpName kOp{OpCode{18}, "loss"};
  int size = 0;
  std::int64_t examples = 0;
  bool flip_labels = false;          ///< See Loss.
  bool is_root_mean_square = false;  ///< In place of the mean.
};

/// It costs no device anything. Device::measure_loss charges the time and the energy.
inline Value mean_loss(const Weights& model, const Examples& examples, bool flip_labels = false,
                       bool is_root_mean_square = false) {
  return detail::add_op(*model.space,
                        LossOp{model.size, examples.count, flip_labels, is_root_mean_square},
                        {&model.value, &examples.value}, 0);
}

/// (a, b) -> std::vector<double> of the squared distance of their trained numbers
struct DistanceOp {
  static constexpr OpName kOp{OpCode{17}, "distance"};
};

inline Value squared_distance(const Weights& a, const Weights& b) {
  detail::require_size(b, a.size);
  return detail::add_op(*a.space, DistanceOp{}, {&a.value, &b.value}, 0);
}

/// (numbers) -> std::vector<double>
struct ExportOp {
  static constexpr OpName kOp{OpCode{11}, "export"};
};

/// Waits for the numbers and copies them out. This is for observers: it takes no virtual time.
inline std::vector<double> read_numbers(const Weights& weights) {
  const Value copy =
      detail::add_op(*weights.space, ExportOp{}, {&weights.value}, 8 * weights.count());
  return std::any_cast<const std::vector<double>&>(weights.space->dataflow->read(copy));
}

using MeasureOps = OpList<EvaluateOp, ScoreOp, LossOp, DistanceOp, ExportOp>;

}  // namespace starling
