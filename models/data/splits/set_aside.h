#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <map>
#include "models/data/dataset.h"
#include "models/data/raw_examples.h"
#include "models/data/splits/further_sets.h"

// Every split that Starling makes is made here: the test set, the validation set, and what devices
// hold out. An example has one side, whoever holds it, and none that is trained on is a copy of
// one that is held out, or shares a row with it.

namespace starling {

/// Which examples give each other away, and so must not be on both sides of a split.
struct Kinship {
  /// For each example, the first one with the same features, which is mostly itself. Rows that are
  /// equal by chance, as in a table of few and coarse columns, are not copies.
  ExampleIds first_copy;
  /// If examples are windows: those of each recording, in the order of time.
  std::vector<ExampleIds> streams;
  int overlap = 0;  ///< So many windows on each side of one share a part of it.
};

/// `overlap` is as in Dataset. Each of the users has one recording.
Kinship find_kinship(const Split& examples, std::optional<int> overlap);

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

/// What the further sets and `local_test` take from the training examples, as far as that is the
/// same for every seed and partition.
struct SetAside {
  Kinship kin;  ///< It is empty unless a share is held out.
  Sides sides;  ///< Whether each example is in one of the `sets`. It is empty if there are none.
  std::map<std::string, ExampleIds> sets;  ///< As Dataset::sets, and kValidationSet.
  /// It is empty if each device draws its own. Windows are held out by time, and constants must be
  /// measured before any device exists, so with either the sides are fixed here.
  Sides local_test;

  /// Those of `examples` that no model is scored on, from which alone constants may be measured.
  ExampleIds learning(ExampleIds examples) const;
};

/// The `given` sets are the last examples of `train`.
SetAside set_aside(const Split& train, std::optional<int> overlap, const GivenSets& given,
                   const Settings& settings);

/// Whether a further set or `local_test` holds out any share.
bool sets_aside(const Settings& settings);

/// For a key that takes true, false or a map.
bool is_switched_on(const Settings& settings, const char* key);

/// Moves a share of each user's examples, or else of each label's, from raw.train to raw.test. The
/// draw is the same for every seed.
void split_off_test(RawData& raw, const GivenSets& given, double share);

}  // namespace starling
