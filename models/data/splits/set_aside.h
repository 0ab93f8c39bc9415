#pragma once

#include "models/data/splits/hold_out.h"

namespace starling {

/// What `validation` and `local_test` take from the training examples, as far as that is the same
/// for every seed and partition.
struct SetAside {
  Kinship kin;  ///< It is empty if neither key is given.
  Sides validation;
  /// It is empty if each device draws its own. Windows are held out by time, and constants must be
  /// measured before any device exists, so with either the sides are fixed here.
  Sides local_test;

  /// Those of `examples` that no model is scored on, from which alone constants may be measured.
  ExampleIds learning(ExampleIds examples) const;
};

/// The last `given_validation` examples of `train` are the user's own validation set.
SetAside set_aside(const Split& train, std::optional<int> overlap, std::int64_t given_validation,
                   const Settings& settings);

/// Whether `validation` or `local_test` holds out any share.
bool sets_aside(const Settings& settings);

/// For a key that takes true, false or a map.
bool is_switched_on(const Settings& settings, const char* key);

}  // namespace starling
