#pragma once

#include <cstdint>
#include <vector>

#include "models/data/splits/set_aside.h"

// Every split that Starling makes is made here: the test set, the validation set, and what devices
// hold out. An example has one side, whoever holds it, and none that is trained on is a copy of
// one that is held out, or shares a row with it.

namespace starling {

enum class Side : std::uint8_t {
  kTrain,
  kHeldOut,
  kGap  ///< It is neither trained on nor scored, since it shares a part with one that is held out.
};
/// One for each example.
using Sides = std::vector<Side>;

/// Holds out a share of each of some lists, which may have examples in common. Copies go together.
class HoldOut {
 public:
  HoldOut(const Kinship& kin, double share);

  /// Holds out the last of `ranked` that no earlier list has decided, until the list has its share.
  /// It does not take a list's last training example.
  void draw(const ExampleIds& ranked);
  ExampleIds undecided(ExampleIds examples) const;
  /// An example that was in no list, and has no copy in one, is trained on.
  Sides sides() const;

 private:
  const Kinship* kin_;
  double share_;
  std::vector<std::optional<Side>> decided_;  ///< By first copy.
};

/// Holds out a share of each of the `ranked` lists. Of windows it holds out the end of each
/// recording instead, after a gap.
Sides hold_out(const Kinship& kin, const std::vector<ExampleIds>& ranked, double share);

/// Those of `examples` that are on that side, in their order.
ExampleIds on_side(const Sides& sides, Side side, ExampleIds examples);

}  // namespace starling
