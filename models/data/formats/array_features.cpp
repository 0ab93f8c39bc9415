#include "models/data/formats/array_features.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "models/data/named_features.h"
#include "models/data/splits/set_aside.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Which of the array's axes are the channels, the height and the width; 0 for one that it lacks.
std::array<std::size_t, 3> image_axes(const NpyArray& x, const Settings& settings) {
  const std::vector<std::int64_t>& shape = x.shape();
  if (shape.size() != 4 && settings.has("channels"))
    settings.fail("channels", "is for images with 4 axes");
  if (shape.size() == 2) return {1, 0, 0};
  if (shape.size() == 3) return {0, 1, 2};
  if (shape.size() != 4)
    throw InputError({x.source()},
                     text("it has {} axes, but examples need from 2 to 4", shape.size()));
  constexpr int kMostChannels = 4;
  if (!settings.has("channels") && (shape[1] <= kMostChannels) == (shape[3] <= kMostChannels))
    throw InputError({x.source()},
                     "cannot tell which axis has the channels; set data.channels to first or last");
  const bool first =
      settings.has("channels") ? settings.is("channels", "first") : shape[1] <= kMostChannels;
  return first ? std::array<std::size_t, 3>{1, 2, 3} : std::array<std::size_t, 3>{3, 1, 2};
}

void require_numbers(const NpyArray& x) {
  if (x.holds_text()) throw InputError({x.source()}, "it holds text, not numbers");
}

double finite_number(const NpyArray& x, std::int64_t example, std::int64_t place) {
  const double number = x.number((example * x.strides()[0]) + place);
  if (!(std::abs(number) <= std::numeric_limits<float>::max()))
    throw InputError({x.source()}, text("example {} holds {}", example, number));
  return number;
}

/// Only the first file's room is reserved, since many small ones would be copied over and over.
void make_room(auto& features, std::int64_t count) {
  if (features.empty()) features.reserve(count);
}

/// Copies an array that has its numbers as `features` does.
template <class Number>
std::span<const Number> append_whole(const NpyArray& x, MappedVector<Number>& features) {
  const std::size_t first = features.size();
  features.resize(first + (x.elements().size() / sizeof(Number)));
  std::memcpy(&features[first], x.elements().data(), x.elements().size());
  return std::span(features).subspan(first);
}

}  // namespace

void read_features(const NpyArray& x, const Settings& settings, RawExamples& into) {
  require_numbers(x);
  const std::array<std::size_t, 3> axes = image_axes(x, settings);
  const auto side = [&](int i) {
    return axes.at(i) == 0 ? 1 : static_cast<int>(x.shape()[axes.at(i)]);
  };
  const Shape shape{side(0), side(1), side(2)};
  const bool are_pixels = x.holds_bytes() && (x.shape().size() > 2 || settings.has("shape"));
  if (into.size() > 0 && (shape != into.shape || are_pixels == into.pixels.empty())) {
    throw InputError({x.source()}, text("its examples differ in shape or type from those of {}",
                                        into.files.front().path));
  }
  into.shape = shape;

  std::vector<std::size_t> present(axes.begin(), axes.end());
  std::erase(present, 0);
  const std::vector<std::int64_t> places = x.places_along(present);
  const bool is_in_order = std::ranges::is_sorted(places) && x.strides()[0] == shape.numbers();
  if (is_in_order && are_pixels) {
    append_whole(x, into.pixels);
    return;
  }
  if (is_in_order && x.holds_floats() && into.remainders.empty()) {
    const std::span<const float> added = append_whole(x, into.numbers);
    const std::int64_t wrong =
        std::ranges::find_if_not(added, [](float each) { return std::isfinite(each); }) -
        added.begin();
    if (wrong < std::ssize(added))
      finite_number(x, wrong / shape.numbers(), wrong % shape.numbers());
    return;
  }
  const std::int64_t count = x.shape()[0] * shape.numbers();
  are_pixels ? make_room(into.pixels, count) : make_room(into.numbers, count);
  const bool is_scaled = is_switched_on(settings, "normalize");
  for (std::int64_t example = 0; example < x.shape()[0]; ++example) {
    for (const std::int64_t place : places) {
      const double number = finite_number(x, example, place);
      if (are_pixels) {
        into.pixels.push_back(static_cast<std::uint8_t>(number));
      } else {
        into.add_number(number, is_scaled);
      }
    }
  }
}

void read_named_features(const std::vector<std::pair<std::string, NpyArray>>& arrays, RawData& data,
                         RawExamples& into) {
  const NpyArray& first = arrays.front().second;
  std::vector<NamedInput> inputs;
  std::vector<std::vector<std::int64_t>> places;
  for (const auto& [name, x] : arrays) {
    require_numbers(x);
    if (x.shape()[0] != first.shape()[0])
      throw InputError({x.source()}, text("it has {} examples, but {} has {}", x.shape()[0],
                                          first.source(), first.shape()[0]));
    std::vector<std::size_t> axes(x.shape().size() - 1);
    std::iota(axes.begin(), axes.end(), 1);
    places.push_back(x.places_along(axes));
    const bool are_pixels = x.holds_bytes() && axes.size() > 1;
    inputs.push_back({name,
                      {x.shape().begin() + 1, x.shape().end()},
                      inputs.empty() ? 0 : inputs.back().offset + inputs.back().count,
                      std::ssize(places.back()),
                      !x.holds_fractions() && !are_pixels});
  }
  if (!data.named_inputs.empty() && data.named_inputs != inputs)
    throw InputError({first.source()},
                     "its features differ in shape or type from those that were read before; pad "
                     "all rows to one length");
  data.named_inputs = inputs;
  into.shape = shape_of(inputs);
  make_room(into.numbers, first.shape()[0] * into.shape.numbers());
  for (std::int64_t example = 0; example < first.shape()[0]; ++example) {
    for (std::size_t column = 0; column < arrays.size(); ++column) {
      const NpyArray& x = arrays[column].second;
      const bool is_whole = inputs[column].is_whole;
      for (const std::int64_t place : places[column]) {
        const double number = finite_number(x, example, place);
        if (is_whole && std::abs(number) >= 0x1p24)
          throw InputError({x.source()},
                           text("example {} holds {:.0f}, but whole numbers must be below 16777216",
                                example, number));
        into.numbers.push_back(
            static_cast<float>(x.holds_bytes() && !is_whole ? number / 255 : number));
      }
    }
  }
}

}  // namespace starling
