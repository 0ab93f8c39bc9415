#include "models/data/formats/images/image.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include "sim/io/strings.h"

namespace starling {
namespace {

/// From 1, which is upright, to 8.
std::optional<int> exif_orientation(std::string_view exif) {
  const bool is_big_endian = exif.starts_with("MM");
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i)
      value =
          (value << 8U) | static_cast<std::uint8_t>(exif[at + (is_big_endian ? i : bytes - 1 - i)]);
    return value;
  };
  constexpr std::size_t kOrientationTag = 0x0112;
  constexpr std::size_t kLongType = 4;
  const std::size_t directory = number(4, 4);
  for (std::size_t entry = 0; entry < number(directory, 2); ++entry) {
    const std::size_t at = directory + 2 + (12 * entry);
    if (number(at, 2) != kOrientationTag) continue;
    const std::size_t orientation = number(at + 8, number(at + 2, 2) == kLongType ? 4 : 2);
    return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
  }
  return std::nullopt;
}

/// It is an attribute or an element, which Pillow also finds without parsing the XML.
int xmp_orientation(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  for (auto at = xmp.find(kName); at != std::string_view::npos; at = xmp.find(kName, at + 1)) {
    for (const std::string_view sign : {"=\"", ">"}) {
      const std::string_view rest = xmp.substr(at + kName.size());
      if (!rest.starts_with(sign)) continue;
      if (const auto digit = parse_integer(rest.substr(sign.size(), 1)))
        return *digit >= 1 && *digit <= 8 ? static_cast<int>(*digit) : 1;
    }
  }
  return 1;
}

/// Resamples the middle axis of pixels that are `outer` x `from` x `inner`, in fixed point.
std::vector<std::uint8_t> resampled(const std::vector<std::uint8_t>& pixels, std::int64_t outer,
                                    int from, int to, std::int64_t inner) {
  constexpr int kOne = 1 << 22;
  const double scale = static_cast<double>(from) / to;
  const double reach = std::max(scale, 1.0);
  std::vector<std::uint8_t> result(outer * to * inner);
  for (int place = 0; place < to; ++place) {
    const double centre = (place + 0.5) * scale;
    const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), from);
    std::vector<double> shares;
    for (int at = first; at < end; ++at)
      shares.push_back(std::max(1 - std::abs((at - centre + 0.5) * (1 / reach)), 0.0));
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    std::vector<std::int64_t> weights;
    for (const double share : shares) weights.push_back(std::llround(share / total * kOne));
    for (std::int64_t line = 0; line < outer; ++line) {
      for (std::int64_t within = 0; within < inner; ++within) {
        std::int64_t sum = kOne / 2;
        for (int at = first; at < end; ++at)
          sum += weights[at - first] * pixels[(((line * from) + at) * inner) + within];
        result[(((line * to) + place) * inner) + within] =
            static_cast<std::uint8_t>(std::min<std::int64_t>(sum / kOne, 255));
      }
    }
  }
  return result;
}

}  // namespace

void require_modest_image(std::int64_t height, std::int64_t width, const std::string& source) {
  if (height * width > 100'000'000) {
    throw InputError(
        {source},
        text("it claims {}x{} pixels, which is past the limit of 100 million", height, width));
  }
}

Image turned_upright(StoredImage stored) {
  const int orientation = exif_orientation(stored.exif).value_or(xmp_orientation(stored.xmp));
  Image image = std::move(stored.image);
  if (orientation == 1) return image;
  const bool transposes = orientation >= 5;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool reverses_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image upright{image.channels, transposes ? image.width : image.height,
                transposes ? image.height : image.width};
  for (std::int64_t y = 0; y < upright.height; ++y) {
    for (std::int64_t x = 0; x < upright.width; ++x) {
      std::int64_t row = transposes ? x : y;
      std::int64_t column = transposes ? y : x;
      if (reverses_rows) row = image.height - 1 - row;
      if (reverses_columns) column = image.width - 1 - column;
      const auto pixel = image.pixels.begin() + (((row * image.width) + column) * image.channels);
      upright.pixels.insert(upright.pixels.end(), pixel, pixel + image.channels);
    }
  }
  return upright;
}

Image with_channels(Image image, int channels) {
  if (image.channels == channels) return image;
  Image changed{channels, image.height, image.width};
  for (auto pixel = image.pixels.begin(); pixel != image.pixels.end(); pixel += image.channels) {
    // These are the weights of ITU-R BT.601, in 65,536ths.
    const int grey =
        channels == 3
            ? *pixel
            : ((19595 * pixel[0]) + (38470 * pixel[1]) + (7471 * pixel[2]) + 32768) / 65536;
    changed.pixels.insert(changed.pixels.end(), channels, static_cast<std::uint8_t>(grey));
  }
  return changed;
}

Image resized(Image image, int height, int width) {
  if (image.width != width)
    image.pixels = resampled(image.pixels, image.height, image.width, width, image.channels);
  if (image.height != height)
    image.pixels =
        resampled(image.pixels, 1, image.height, height, std::int64_t{width} * image.channels);
  return {image.channels, height, width, std::move(image.pixels)};
}

}  // namespace starling
