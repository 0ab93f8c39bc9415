#pragma once

#include <string>
#include <utility>
#include <vector>

#include "models/data/formats/npy.h"
#include "models/data/raw_examples.h"

namespace starling {

/// Adds the features of an array's examples, which are rows or images.
void read_features(const NpyArray& x, const Settings& settings, RawExamples& into);

/// The same for several arrays, each with the name by which a module takes it.
void read_named_features(const std::vector<std::pair<std::string, NpyArray>>& arrays, RawData& data,
                         RawExamples& into);

}  // namespace starling
