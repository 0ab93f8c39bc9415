#include "models/backend/cpu/winograd.h"

#include <array>

namespace starling {
namespace {

constexpr std::int64_t kPlacesInATile = 16;
/// Keeps matrices from falling on the same cache sets, and takes what a store spills.
constexpr std::int64_t kSlack = 16;

/// All layers share it for what they transform.
template <class T>
thread_local AlignedVector<T> room_of_thread;

/// Where each pixel of some tiles lies in a plane, or -1 for one outside the image.
void find_tiles(const ImageGroup& images, std::int64_t first, std::int64_t count,
                std::int64_t tiles_across, int side, int padding,
                std::vector<std::int64_t>& places) {
  places.clear();
  for (std::int64_t tile = first; tile < first + count; ++tile) {
    const std::int64_t top = (tile / tiles_across * 2) - padding;
    const std::int64_t left = (tile % tiles_across * 2) - padding;
    for (std::int64_t y = top; y < top + side; ++y) {
      for (std::int64_t x = left; x < left + side; ++x) {
        const bool is_inside =
            y >= 0 && y < images.shape.height && x >= 0 && x < images.shape.width;
        places.push_back(is_inside ? images.corner + (y * images.line) + (x * images.group) : -1);
      }
    }
  }
}

/// One line plus or minus another, counted from an even line.
struct LineSum {
  int first, second, sign;
};

/// Makes `count` lines of `target`, each two further down the source. A second line past the
/// source's `height` counts as zero.
template <class T>
void sum_lines(const CpuKernels<T>& kernels, const LineSum& sum, const Planes<const T>& source,
               int height, int count, const ImageGroup& where, T* target) {
  for (std::size_t channel = 0; channel < where.planes.size(); ++channel) {
    for (std::int64_t line = 0; line < count; ++line) {
      const T* top = source.data + source.offsets[channel] + (2 * line * source.line);
      const T* first = top + (sum.first * source.line);
      const bool has_second = (2 * line) + sum.second < height;
      kernels.mix(1, first, has_second ? static_cast<T>(sum.sign) : 0,
                  has_second ? top + (sum.second * source.line) : first, where.shape.width,
                  target + where.planes[channel] + (line * where.line));
    }
  }
}

}  // namespace

/// G g Gᵀ, where G g is (g₀, (g₀ + g₁ + g₂) / 2, (g₀ - g₁ + g₂) / 2, g₂).
template <class T>
void Winograd<T>::transform_filters(const T* filters) {
  const auto widened = [](T a, T b, T c) {
    return std::array{a, (a + c + b) / 2, (a + c - b) / 2, c};
  };
  const std::int64_t pairs = inputs_ * outputs_;
  T* const matrices = with_room(filters_, kPlacesInATile * (pairs + kSlack));
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const T* g = filters + (9 * pair);
    const std::array columns{widened(g[0], g[3], g[6]), widened(g[1], g[4], g[7]),
                             widened(g[2], g[5], g[8])};
    T* place = matrices + pair;
    for (std::size_t y = 0; y < 4; ++y) {
      for (const T number : widened(columns[0][y], columns[1][y], columns[2][y])) {
        *place = number;
        place += pairs + kSlack;
      }
    }
  }
}

template <class T>
void Winograd<T>::convolve(const ImageGroup& from, const T* source, const ImageGroup& to, T* target,
                           const T* bias, bool goes_back) {
  // Tiles go in bands, whose transforms stay in the cache.
  constexpr std::int64_t kNumbersInABand = 64;
  const std::int64_t group = from.group;
  const std::int64_t across = (to.shape.width + 1) / 2;
  const std::int64_t tiles = across * ((to.shape.height + 1) / 2);
  const std::int64_t band = std::max<std::int64_t>(kNumbersInABand / group, 1);
  const std::int64_t row = (((band * group) + kSlack - 1) / kSlack * kSlack) + kSlack;
  const std::int64_t read = from.shape.channels;
  const std::int64_t written = to.shape.channels;
  std::vector<std::int64_t> rows;
  for (std::int64_t channel = 0; channel < std::max(read, written); ++channel)
    rows.push_back(channel * row);
  const std::vector<T> zeros(written);
  const std::int64_t read_stride = (read * row) + kSlack;
  const std::int64_t written_stride = (written * row) + kSlack;
  T* const factors = with_room(room_of_thread<T>, kPlacesInATile * (read_stride + written_stride));
  T* const products = factors + (kPlacesInATile * read_stride);

  std::vector<std::int64_t> places;
  for (std::int64_t first = 0; first < tiles; first += band) {
    const std::int64_t count = std::min(band, tiles - first);
    find_tiles(from, first, count, across, 4, goes_back ? 2 - padding_ : padding_, places);
    for (std::int64_t channel = 0; channel < read; ++channel) {
      kernels_->to_tiles({count, group, places.data(), read_stride, from.planes[2]},
                         source + from.planes[channel], factors + rows[channel]);
    }
    const std::int64_t width =
        ((count * group) + kernels_->lanes - 1) / kernels_->lanes * kernels_->lanes;
    for (std::int64_t place = 0; place < kPlacesInATile; ++place) {
      // Turning a filter round swaps the first and last of its transform's rows, and of its
      // columns.
      constexpr std::array<std::int64_t, 4> kTurned{3, 1, 2, 0};
      const std::int64_t own =
          goes_back ? (4 * kTurned.at(place / 4)) + kTurned.at(place % 4) : place;
      kernels_->stencil({written,
                         read,
                         1,
                         width,
                         &filters_[own * ((inputs_ * outputs_) + kSlack)],
                         goes_back ? 1 : inputs_,
                         goes_back ? inputs_ : 1,
                         {factors + (place * read_stride), rows.data(), 0},
                         {products + (place * written_stride), rows.data(), 0},
                         zeros.data()});
    }
    find_tiles(to, first, count, across, 2, 0, places);
    for (std::int64_t channel = 0; channel < written; ++channel) {
      kernels_->from_tiles({count, group, places.data(), written_stride, to.planes[2]},
                           products + rows[channel], bias != nullptr ? bias[channel] : 0,
                           target + to.planes[channel]);
    }
  }
}

template <class T>
void Winograd<T>::forward(const T* filters, const T* bias, const ImageGroup& in, const T* input,
                          const ImageGroup& out, T* output) {
  transform_filters(filters);
  convolve(in, input, out, output, bias, false);
}

template <class T>
void Winograd<T>::backward(const ImageGroup& out, const T* error, const ImageGroup& in,
                           T* input_error) {
  convolve(out, error, in, input_error, nullptr, true);
}

/// A gradient sums over all pixels, which whole tiles would have to keep in the cache. So this uses
/// F(2, 3) down the image alone. For error lines e₀ and e₁ over input lines d₀ to d₃, the four
/// products are e₀ (d₀ - d₂), (e₀ + e₁)(d₁ + d₂), (e₀ - e₁)(d₂ - d₁) and e₁ (d₃ - d₁).
template <class T>
void Winograd<T>::add_gradient(const ImageGroup& in, const T* input, const ImageGroup& out,
                               const T* error, T alpha, T beta, T* filters) {
  constexpr std::array<LineSum, 4> kOfInputs{{{0, 2, -1}, {1, 2, 1}, {2, 1, -1}, {3, 1, -1}}};
  constexpr std::array<LineSum, 4> kOfErrors{{{0, 0, 0}, {0, 1, 1}, {0, 1, -1}, {1, 1, 0}}};
  constexpr std::int64_t kNumbersInABand = 1024;
  const auto band = static_cast<int>(std::max<std::int64_t>(kNumbersInABand / out.line, 1));
  const ImageGroup inputs({in.shape.channels, band, static_cast<int>(out.line + (2 * in.group))}, 0,
                          1, kSlack);
  const ImageGroup errors({out.shape.channels, band, static_cast<int>(out.line)}, 0, 1,
                          kernels_->lanes);
  T* const summed_inputs = with_room(room_of_thread<T>, inputs.numbers + errors.numbers);
  T* const summed_errors = summed_inputs + inputs.numbers;
  std::vector<std::int64_t> taps;
  for (const std::int64_t plane : inputs.planes)
    taps.insert(taps.end(), {plane, plane + in.group, plane + (2 * in.group)});
  const std::int64_t each = outputs_ * std::ssize(taps);
  line_gradients_.assign(4 * each, 0);

  for (int top = 0; top < out.shape.height; top += 2 * band) {
    const int left = out.shape.height - top;
    for (std::int64_t product = 0; product < 4; ++product) {
      const LineSum of_errors = kOfErrors.at(product);
      const int pairs = std::min(band, (left - of_errors.first + 1) / 2);
      if (pairs == 0) continue;
      sum_lines(*kernels_, kOfInputs.at(product),
                {input + (top * in.line), in.planes.data(), in.line}, left + 2, pairs, inputs,
                summed_inputs);
      Planes<const T> factors{error + ((top + of_errors.first) * out.line), out.planes.data(),
                              2 * out.line};
      if (of_errors.sign != 0) {
        sum_lines(*kernels_, of_errors, {factors.data, factors.offsets, out.line}, left, pairs,
                  errors, summed_errors);
        factors = {summed_errors, errors.planes.data(), errors.line};
      }
      kernels_->correlation({outputs_,
                             std::ssize(taps),
                             pairs,
                             out.line,
                             factors,
                             {summed_inputs, taps.data(), inputs.line},
                             &line_gradients_[product * each],
                             1,
                             1});
    }
  }
  for (std::int64_t i = 0; i < each; ++i) {
    const T* m = &line_gradients_[i];
    const T middle = (m[each] + m[2 * each]) / 2;
    T* weight = filters + (i / 3 * 9) + (i % 3);
    for (const T sum : {m[0] + middle, (m[each] - m[2 * each]) / 2, middle + m[3 * each]}) {
      *weight = (alpha * sum) + (beta != 0 ? beta * *weight : 0);
      weight += 3;
    }
  }
}

template class Winograd<float>;
template class Winograd<double>;

}  // namespace starling
