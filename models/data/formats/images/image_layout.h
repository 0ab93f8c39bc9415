#pragma once

#include "models/data/raw_examples.h"

namespace starling {

/// What an image's folders say of it.
struct PlacedImage {
  RawExamples* split = nullptr;  ///< It is null for one that is left out.
  std::string label;
  std::optional<std::string> user;
};

/// For each of the bundle's `files`. The training images decide which level of folders has the
/// classes, and which the users. `into` is the split that the config gave the bundle for.
std::vector<PlacedImage> place_images(const Bundle& bundle, const std::vector<std::string>& files,
                                      const Settings& settings, RawData& data, RawExamples& into);

}  // namespace starling
