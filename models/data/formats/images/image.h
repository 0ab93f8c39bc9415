#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/errors.h"

namespace starling {

/// Grey or RGB, row by row, with the channels of a pixel side by side.
struct Image {
  int channels = 1;
  int height = 0;
  int width = 0;
  std::vector<std::uint8_t> pixels;
};

/// An image as its file stores it.
struct StoredImage {
  Image image;
  std::string exif;  ///< From its TIFF header on.
  std::string xmp;
  bool had_transparency = false;
  bool had_16_bits = false;
};

/// Refuses an image whose header claims more than 100 million pixels.
void require_modest_image(std::int64_t height, std::int64_t width, const std::string& source);

/// Colours are taken as they are stored, with no gamma or profile, and alpha is dropped.
StoredImage decode_png(std::string_view bytes, const std::string& source);
StoredImage decode_jpeg(std::string_view bytes, const std::string& source);

// These give the same bytes as Pillow, so that a saved model can be fed from Python.

/// Turned as its EXIF orientation says, or else its XMP one, like ImageOps.exif_transpose.
Image turned_upright(StoredImage stored);
/// Like convert("L") or convert("RGB").
Image with_channels(Image image, int channels);
/// Like resize with Resampling.BILINEAR, which averages over all the pixels that it shrinks.
Image resized(Image image, int height, int width);

}  // namespace starling
