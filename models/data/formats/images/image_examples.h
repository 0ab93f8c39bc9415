#pragma once

#include "models/data/formats/images/image.h"
#include "models/data/raw_examples.h"

namespace starling {

/// `size` and `channels`.
Schema image_parameters();

/// Makes the pixels of examples from image files, which must all come to one shape.
class ImageExamples {
 public:
  ImageExamples(const Settings& settings, RawData& data);

  /// Adds the pixels of a PNG or JPEG file. `place` names it in errors.
  void add(std::string_view bytes, const std::string& place, RawExamples& into);

 private:
  Image decoded(std::string_view bytes, const std::string& place) const;

  RawData* data_;
  std::optional<int> channels_;
  std::optional<Shape> size_;
};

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
