#pragma once

#include "models/ops/ops.h"

namespace starling {

/// Computes FakeHost's ops on vectors of doubles. Examples are the target that they pull towards.
class ThreeNumbers final : public Backend {
 public:
  /// () -> these numbers
  struct LiteralOp {
    static constexpr OpName kOp{OpCode{1}, "initialize"};
    std::vector<double> numbers;
  };

  static Layout layout();

  std::vector<std::any> run(OpCall& call) const override;
};

}  // namespace starling
