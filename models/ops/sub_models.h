// Public API.
#pragma once

#include "models/ops/handles.h"
#include "models/spec/sub_model.h"

namespace starling {

/// (weights) -> the sub-model's weights
struct ExtractOp {
  static constexpr OpName kOp{OpCode{6}, "extract"};
  SubModel cut;
};

inline Weights extract(const Weights& model, const SubModel& cut) {
  detail::require_size(model, cut.whole_size);
  if (cut.is_whole()) return model;
  return detail::add_weights_op(*model.space, cut.size, ExtractOp{cut}, {&model.value},
                                model.lineage);
}

/// (a sub-model's numbers, [background]) -> whole-size numbers. The gaps take `scale` times the
/// start of the background, or zeros.
struct FillOp {
  static constexpr OpName kOp{OpCode{7}, "fill"};
  SubModel cut;
  double scale = 0;
};

/// A sub-model's numbers in their places in the whole, with zeros between.
inline Weights embed(const Weights& part, const SubModel& cut) {
  detail::require_size(part, cut.size);
  if (cut.is_whole()) return part;
  return detail::add_weights_op(*part.space, cut.whole_size, FillOp{cut, 0}, {&part.value},
                                part.lineage);
}

/// The same, with `rest` between.
inline Weights overwrite(const Weights& rest, const Weights& part, const SubModel& cut) {
  detail::require_size(rest, cut.whole_size);
  detail::require_size(part, cut.size);
  if (cut.is_whole()) return part;
  return detail::add_weights_op(*part.space, cut.whole_size, FillOp{cut, 1},
                                {&part.value, &rest.value}, part.lineage);
}

/// () -> ones at the sub-model's places, and zeros between
struct CoverageOp {
  static constexpr OpName kOp{OpCode{14}, "coverage"};
  SubModel cut;
};

inline Weights coverage(const ModelSpace& space, const SubModel& cut) {
  return detail::add_weights_op(space, cut.whole_size, CoverageOp{cut}, {},
                                {.kind = Lineage::Kind::kCoverage});
}

/// (a sub-model's weights) -> a whole model with the same outputs
struct GrowOp {
  static constexpr OpName kOp{OpCode{12}, "grow"};
  SubModel cut;
};

inline Weights grow(const Weights& model, int size) {
  return detail::add_weights_op(*model.space, size, GrowOp{{size, model.size, 0, true}},
                                {&model.value}, model.lineage);
}

/// (a sub-model's optimizer state) -> the whole model's, with zeros for the new units
struct GrowStateOp {
  static constexpr OpName kOp{OpCode{13}, "grow_state"};
  SubModel cut;
};

using SubModelOps = OpList<ExtractOp, FillOp, CoverageOp, GrowOp, GrowStateOp>;

}  // namespace starling
