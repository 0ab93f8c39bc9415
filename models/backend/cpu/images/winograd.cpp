#include "models/backend/cpu/images/winograd.h"

#include <algorithm>
#include <cmath>

namespace starling {
namespace {

constexpr Index kPlaces = Index{kTileSide} * kTileSide;

Index outputs_across(const ConvolutionShape& shape) { return kTileSide + 1 - shape.window.size[0]; }

Index tiles_of_an_image(const ConvolutionShape& shape) {
  const Index side = outputs_across(shape);
  return parts_of(shape.output.height, side) * parts_of(shape.output.width, side);
}

Squares::Square square_at(const ImageSize& size, Index image, Index y, Index x, int side) {
  const auto within = [&](Index place) {
    return static_cast<int>(std::clamp<Index>(place, 0, side));
  };
  return {(image * size.numbers()) + (y * size.line()) + (x * size.channels),
          within(size.height - y), within(size.width - x), within(-y), within(-x)};
}

/// A matrix for each place of a tile.
struct PlaceMatrices {
  PlaceMatrices() = default;
  /// What lies furthest apart is an odd number of cache lines, so that it does not all fall on the
  /// same sets. With `is_by_row`, the places of a row lie side by side.
  PlaceMatrices(Index rows, Index columns, bool is_by_row) {
    const Index padded = rounded_up(columns, kLine);
    const Index outer = ((is_by_row ? kPlaces : rows) * padded) | kLine;
    row = is_by_row ? outer : padded;
    place = is_by_row ? padded : outer;
    numbers = (is_by_row ? rows : kPlaces) * outer;
  }

  static constexpr Index kLine = 16;
  Index row = 0, place = 0, numbers = 0;
};

/// It takes a band of tiles at a time, and within that a strip of output channels and a block of
/// input channels. If there is only one band, filters are transformed as they are needed, and the
/// whole of their transform, which is four times their size, never exists.
template <class T>
class Winograd final : public Convolution<T> {
 public:
  using Operands = Convolution<T>::Operands;

  Winograd(ConvolutionRole role, const ConvolutionShape& shape, bool mirrors_filters,
           const CpuKernels<T>& kernels)
      : is_forward_(role == ConvolutionRole::kOutput),
        shape_(shape),
        kernels_(&kernels),
        filter_side_(static_cast<int>(shape.window.size[0])),
        side_(static_cast<int>(outputs_across(shape))),
        mirrors_filters_(mirrors_filters),
        inputs_(shape.input.channels / shape.groups),
        outputs_(shape.output.channels / shape.groups),
        images_(even_part(shape.images,
                          parts_of(kBandsAtOnce * most_tiles(), tiles_of_an_image(shape)))),
        band_(even_part(images_ * tiles_of_an_image(shape), most_tiles())),
        has_one_band_(band_ == shape.images * tiles_of_an_image(shape)) {
    constexpr Index kBlockOfOneBand = 32;
    constexpr Index kLargestBlock = 256;
    strip_ =
        kernels.lanes * even_part(parts_of(outputs_, kernels.lanes), kernels.strip / kernels.lanes);
    block_ = even_part(inputs_, has_one_band_ ? kBlockOfOneBand : kLargestBlock);
    of_inputs_ = {band_, shape.input.channels, false};
    of_outputs_ = {band_, strip_, true};
    of_filters_ = {block_, strip_, false};
    rows_ = is_forward_ ? evenly_spaced(band_, of_outputs_.row)
                        : evenly_spaced(block_, of_filters_.row);
    a_rows_ = is_forward_ ? evenly_spaced(band_, of_inputs_.row) : evenly_spaced(block_, 1);
    steps_ = is_forward_ ? evenly_spaced(block_, {1, of_filters_.row})
                         : evenly_spaced(band_, {of_inputs_.row, of_outputs_.row});
    zeros_.resize(kTileSide * std::max(shape.input.channels, shape.output.channels));
    find_squares();
  }

  Index scratch() const override {
    const Index kept = shape_.groups * parts_of(outputs_, strip_) * parts_of(inputs_, block_);
    return (block_ * taps() * strip_) + of_inputs_.numbers + of_outputs_.numbers +
           ((has_one_band_ ? 1 : kept) * of_filters_.numbers);
  }

  void run(const Operands& given) const override {
    Band band{.block = given.scratch};
    band.inputs = band.block + (block_ * taps() * strip_);
    band.outputs = band.inputs + of_inputs_.numbers;
    for (Index first = 0; first < shape_.images; first += images_) {
      const Index count = std::min(images_, shape_.images - first);
      const Index tiles = count * tiles_of_an_image(shape_);
      for (band.tile = 0; band.tile < tiles; band.tile += band_) {
        band.tiles = std::min(band_, tiles - band.tile);
        band.before = first * shape_.output.numbers();
        band.is_first = first == 0 && band.tile == 0;
        band.is_last = first + count == shape_.images && band.tile + band.tiles == tiles;
        kernels_->images.transform_tiles(
            {&input_tiles_[band.tile], band.tiles, shape_.input.channels, shape_.input.line(),
             shape_.input.channels, of_inputs_.place, of_inputs_.row, zeros_.data()},
            given.first + (first * shape_.input.numbers()), band.inputs);
        band.filters = band.outputs + of_outputs_.numbers;
        const Index tile = (first * tiles_of_an_image(shape_)) + band.tile;
        band.soon = {numbers_of(given.first, shape_.input, tile + band.tiles),
                     is_forward_ ? numbers_of(given.result.target, shape_.output, tile)
                                 : numbers_of(given.second, shape_.output, tile + band.tiles)};
        for (band.group = 0; band.group < shape_.groups; ++band.group) run_group(given, band);
      }
    }
  }

 private:
  static constexpr Index kBandsAtOnce = 16;

  struct Band {
    T* block = nullptr;  ///< Some filters as [input channel, tap, output channel].
    T* inputs = nullptr;
    T* outputs = nullptr;
    T* filters = nullptr;
    Index tile = 0, tiles = 0, group = 0;
    Index before = 0;  ///< The numbers of the output that earlier blocks of images have.
    bool is_first = false, is_last = false;
    /// Images that are read or written next. They are fetched while the places are multiplied.
    std::array<std::span<const T>, 2> soon;
  };

  /// Small filters stay in the cache beside a small band. Large ones must be worth their fetching.
  Index most_tiles() const {
    constexpr Index kNumbersOfAPlace = 2560;
    constexpr Index kLargestSmallFilter = 4096;
    const Index inputs = shape_.input.channels;
    const Index outputs = shape_.output.channels;
    if (inputs * outputs > kLargestSmallFilter) return 96;
    return std::max<Index>(kNumbersOfAPlace / (inputs + outputs), 30);
  }

  void find_squares() {
    for (Index image = 0; image < images_; ++image) {
      for (Index y = 0; y < shape_.output.height; y += side_) {
        for (Index x = 0; x < shape_.output.width; x += side_) {
          input_tiles_.push_back(square_at(shape_.input, image, y - shape_.window.padding[0],
                                           x - shape_.window.padding[1], kTileSide));
          output_tiles_.push_back(square_at(shape_.output, image, y, x, side_));
        }
      }
    }
    for (Index channel = 0; channel < block_; ++channel)
      filters_.push_back({((channel * taps()) + (mirrors_filters_ ? taps() - 1 : 0)) * strip_,
                          filter_side_, filter_side_});
  }

  /// About what a band from this tile of the minibatch on covers, if that fits in the cache.
  std::span<const T> numbers_of(const T* images, const ImageSize& size, Index tile) const {
    constexpr Index kMostNumbers = 1 << 16;
    const Index tiles = tiles_of_an_image(shape_);
    const auto start = [&](Index own) {
      return std::min(own, shape_.images * tiles) * size.numbers() / tiles;
    };
    const Index count = start(tile + band_) - start(tile);
    return {images + start(tile), static_cast<std::size_t>(count > kMostNumbers ? 0 : count)};
  }

  Index taps() const { return shape_.window.taps(); }

  /// Some of the filters, as the stretches of memory that they lie in.
  struct FilterRows {
    Index first, count, length, stride;
  };
  /// `column` and `channel` count within the group.
  FilterRows rows_of(Index group, Index column, Index channel) const {
    const Index columns = std::min(strip_, outputs_ - column);
    const Index channels = std::min(block_, inputs_ - channel);
    const Index before = group * inputs_ * outputs_;
    if (mirrors_filters_)
      return {(before + (channel * outputs_) + column) * taps(), channels, columns * taps(),
              outputs_ * taps()};
    return {(before + (column * inputs_) + channel) * taps(), columns, channels * taps(),
            inputs_ * taps()};
  }

  void gather_block(const T* filters, const FilterRows& rows, T* block) const {
    if (!mirrors_filters_)
      kernels_->transpose(
          {rows.count, rows.length, filters + rows.first, rows.stride, {block}, strip_});
    for (Index row = 0; mirrors_filters_ && row < rows.count; ++row) {
      kernels_->transpose({rows.length / taps(),
                           taps(),
                           filters + rows.first + (row * rows.stride),
                           taps(),
                           {block + (row * taps() * strip_)},
                           strip_});
    }
  }

  /// The filters that are next read or written. They are fetched while the places are multiplied.
  FilterRows needed_after(const Band& band, Index column, Index channel) const {
    if (!has_one_band_ || !is_forward_)
      return band.is_last && !is_forward_ ? rows_of(band.group, column, channel) : FilterRows{};
    if (channel + block_ < inputs_) return rows_of(band.group, column, channel + block_);
    return column + strip_ < outputs_ ? rows_of(band.group, column + strip_, 0) : FilterRows{};
  }

  void run_group(const Operands& given, Band& band) const {
    const ImageKernels<T>& images = kernels_->images;
    const Index outputs = shape_.output.channels;
    const Index before = band.group * outputs_;
    const T* blended = given.result.before != nullptr ? given.result.before : given.result.target;
    const T* own = is_forward_ ? given.second : blended;
    for (Index column = 0; column < outputs_; column += strip_) {
      const Index columns = std::min(strip_, outputs_ - column);
      const Squares tiles{&output_tiles_[band.tile], band.tiles,   columns,
                          shape_.output.line(),      outputs,      of_outputs_.place,
                          of_outputs_.row,           zeros_.data()};
      if (!is_forward_)
        images.evaluate(side_, tiles, given.second + band.before + before + column, band.outputs);
      for (Index channel = 0; channel < inputs_; channel += block_) {
        const Index pixel = mirrors_filters_ ? -strip_ : strip_;
        const Squares block{filters_.data(), std::min(block_, inputs_ - channel),
                            columns,         filter_side_ * pixel,
                            pixel,           of_filters_.place,
                            of_filters_.row};
        const FilterRows rows = rows_of(band.group, column, channel);
        if (is_forward_ && band.is_first) {
          gather_block(given.second, rows, band.block);
          images.evaluate(filter_side_, block, band.block, band.filters);
        }
        multiply_places(band, channel, block, own, needed_after(band, column, channel));
        band.soon = {};
        if (!is_forward_ && band.is_last) {
          images.interpolate(filter_side_, block, band.filters, nullptr, band.block);
          kernels_->transpose({rows.length, rows.count, band.block, strip_,
                               given.result.from(rows.first), rows.stride});
        }
        if (!has_one_band_) band.filters += of_filters_.numbers;
      }
      if (is_forward_) {
        images.interpolate(side_, tiles, band.outputs,
                           given.bias != nullptr ? given.bias + before + column : nullptr,
                           given.result.target + band.before + before + column);
      }
    }
  }

  void multiply_places(const Band& band, Index channel, const Squares& block, const T* all_filters,
                       const FilterRows& needed) const {
    Product<T> job{.rows = is_forward_ ? band.tiles : block.count,
                   .columns = rounded_up(block.channels, kernels_->lanes),
                   .depth = is_forward_ ? block.count : band.tiles,
                   .a_rows = a_rows_.data(),
                   .steps = steps_.data(),
                   .c_rows = rows_.data(),
                   .d_rows = rows_.data()};
    const bool adds = is_forward_ ? channel > 0 : !band.is_first;
    for (Index place = 0; place < kPlaces; ++place) {
      T* outputs = band.outputs + (place * of_outputs_.place);
      T* weights = band.filters + (place * of_filters_.place);
      job.a = band.inputs + (place * of_inputs_.place) + (band.group * inputs_) + channel;
      job.b = is_forward_ ? weights : outputs;
      job.c = is_forward_ ? outputs : weights;
      job.d = adds ? job.c : nullptr;
      for (Index row = place; row < needed.count; row += kPlaces) {
        for (Index i = 0; i < needed.length; i += PlaceMatrices::kLine)
          __builtin_prefetch(all_filters + needed.first + (row * needed.stride) + i, 0, 2);
      }
      for (const std::span<const T> numbers : band.soon) {
        const Index each = parts_of(std::ssize(numbers), kPlaces);
        for (Index i = place * each; i < std::min((place + 1) * each, std::ssize(numbers));
             i += PlaceMatrices::kLine)
          __builtin_prefetch(&numbers[i], 0, 2);
      }
      kernels_->product(job);
    }
  }

  bool is_forward_;
  ConvolutionShape shape_;
  const CpuKernels<T>* kernels_;
  int filter_side_, side_;
  bool mirrors_filters_;
  Index inputs_, outputs_;  ///< The channels of a group.
  Index images_;            ///< Those that the tables of tiles cover.
  Index band_;
  bool has_one_band_;
  Index strip_ = 0, block_ = 0;
  PlaceMatrices of_inputs_, of_outputs_, of_filters_;
  std::vector<Squares::Square> input_tiles_, output_tiles_, filters_;
  AlignedVector<T> zeros_;
  std::vector<Index> rows_, a_rows_;
  std::vector<DepthStep> steps_;
};

}  // namespace

double direct_work(ConvolutionRole role, const ConvolutionShape& shape, Index lanes) {
  const auto [height, width] = shape.window.size;
  const Index inputs = shape.input.channels / shape.groups;
  const Index outputs = shape.output.channels / shape.groups;
  const Index each_line = shape.groups * (role == ConvolutionRole::kInputGradient
                                              ? parts_of(width * inputs, lanes) * outputs
                                              : width * inputs * parts_of(outputs, lanes));
  return static_cast<double>(shape.images * shape.output.pixels() * height * each_line);
}

double winograd_work(const ConvolutionShape& shape, Index lanes) {
  const SlidingWindow& window = shape.window;
  constexpr SlidingWindow::Pair kOnes{1, 1};
  if (window.stride != kOnes || window.dilation != kOnes || window.size[0] != window.size[1] ||
      (window.size[0] != 3 && window.size[0] != 5))
    return INFINITY;
  // Its products are shallow, and so slower than a direct one.
  constexpr Index kEachProduct = kPlaces * 5 / 4;
  constexpr Index kEachTransform = 300;
  const Index tiles = shape.images * tiles_of_an_image(shape);
  const Index outputs = shape.groups * parts_of(shape.output.channels / shape.groups, lanes);
  const Index pairs = shape.input.channels / shape.groups * outputs;
  const Index transforms = (tiles * (parts_of(shape.input.channels, lanes) + outputs)) + pairs;
  return static_cast<double>((tiles * pairs * kEachProduct) + (transforms * kEachTransform));
}

template <class T>
std::unique_ptr<const Convolution<T>> make_winograd(ConvolutionRole role,
                                                    const ConvolutionShape& shape,
                                                    bool mirrors_filters,
                                                    const CpuKernels<T>& kernels) {
  return std::make_unique<Winograd<T>>(role, shape, mirrors_filters, kernels);
}

template std::unique_ptr<const Convolution<float>> make_winograd(ConvolutionRole,
                                                                 const ConvolutionShape&, bool,
                                                                 const CpuKernels<float>&);
template std::unique_ptr<const Convolution<double>> make_winograd(ConvolutionRole,
                                                                  const ConvolutionShape&, bool,
                                                                  const CpuKernels<double>&);

}  // namespace starling
