#include "models/backend/cpu/images/winograd.h"

#include <algorithm>
#include <cmath>

#include "models/backend/cpu/images/padded_images.h"

namespace starling {
namespace {

constexpr Index kPlaces = Index{kTileSide} * kTileSide;

Index outputs_across(const ConvolutionShape& shape) { return kTileSide + 1 - shape.window.size[0]; }

Index tiles_of_an_image(const ConvolutionShape& shape) {
  const Index side = outputs_across(shape);
  return parts_of(shape.output.height, side) * parts_of(shape.output.width, side);
}

/// A matrix for each place of a tile.
struct PlaceMatrices {
  PlaceMatrices() = default;
  /// They lie an odd number of cache lines apart, so that they do not all fall on the same sets.
  PlaceMatrices(Index rows, Index columns)
      : row(rounded_up(columns, kLine)), place((rows * row) | kLine) {}

  Index numbers() const { return kPlaces * place; }

  static constexpr Index kLine = 16;
  Index row = 0, place = 0;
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
        direction_(mirrors_filters ? -1 : 1),
        padded_(shape,
                {rounded_up(shape.output.height, side_) + filter_side_ - 1,
                 rounded_up(shape.output.width, side_) + filter_side_ - 1},
                most_tiles() / tiles_of_an_image(shape)),
        band_(even_part(padded_.block() * tiles_of_an_image(shape), most_tiles())),
        has_one_band_(band_ == shape.images * tiles_of_an_image(shape)) {
    constexpr Index kBlockOfOneBand = 32;
    constexpr Index kLargestBlock = 256;
    const Index inputs = shape.input.channels;
    strip_ = kernels.lanes * even_part(parts_of(shape.output.channels, kernels.lanes),
                                       kernels.strip / kernels.lanes);
    block_ = even_part(inputs, has_one_band_ ? kBlockOfOneBand : kLargestBlock);
    of_inputs_ = {band_, inputs};
    of_outputs_ = {band_, strip_};
    of_filters_ = {block_, strip_};
    rows_ = evenly_spaced(std::max(band_, block_), of_outputs_.row);
    a_rows_ = is_forward_ ? evenly_spaced(band_, of_inputs_.row) : evenly_spaced(block_, 1);
    steps_ = is_forward_ ? evenly_spaced(block_, {1, of_filters_.row})
                         : evenly_spaced(band_, {of_inputs_.row, of_outputs_.row});
    find_squares();
  }

  Index scratch() const override {
    const Index kept = parts_of(shape_.output.channels, strip_) * parts_of(shape_.input.channels, block_);
    return padded_.scratch() + of_inputs_.numbers() + of_outputs_.numbers() +
           ((has_one_band_ ? 1 : kept) * of_filters_.numbers());
  }

  void run(const Operands& given) const override {
    Band band{.inputs = given.scratch + padded_.scratch()};
    band.outputs = band.inputs + of_inputs_.numbers();
    band.filters = band.outputs + of_outputs_.numbers();
    padded_.read(given.first, shape_.images, given.scratch, [&](const T* images, Index first, Index count) {
      const Index tiles = count * tiles_of_an_image(shape_);
      for (band.tile = 0; band.tile < tiles; band.tile += band_) {
        band.tiles = std::min(band_, tiles - band.tile);
        band.before = first * shape_.output.numbers();
        band.is_first = first == 0 && band.tile == 0;
        band.is_last = first + count == shape_.images && band.tile + band.tiles == tiles;
        kernels_->images.transform_tiles(
            {&input_tiles_[band.tile], band.tiles, shape_.input.channels, padded_.size().line(),
             shape_.input.channels, of_inputs_.place, of_inputs_.row},
            images, band.inputs);
        run_band(given, band);
      }
    });
  }

 private:
  struct Band {
    T* inputs = nullptr;
    T* outputs = nullptr;
    T* filters = nullptr;
    Index tile = 0, tiles = 0;
    Index before = 0;  ///< The numbers of the output that earlier blocks of images have.
    bool is_first = false, is_last = false;
  };

  /// Small filters stay in the cache beside a small band. Large ones must be worth their fetching.
  Index most_tiles() const {
    constexpr Index kNumbersOfAPlace = 2048;
    constexpr Index kLargestSmallFilter = 64 * 64;
    const Index inputs = shape_.input.channels;
    const Index outputs = shape_.output.channels;
    if (inputs * outputs > kLargestSmallFilter) return 96;
    return std::max<Index>(kNumbersOfAPlace / (inputs + outputs), 24);
  }

  void find_squares() {
    const auto [height, width, channels] = shape_.output;
    for (Index image = 0; image < padded_.block(); ++image) {
      for (Index y = 0; y < height; y += side_) {
        for (Index x = 0; x < width; x += side_) {
          input_tiles_.push_back({padded_.at(image, y, x), kTileSide, kTileSide});
          output_tiles_.push_back({((((image * height) + y) * width) + x) * channels,
                                   static_cast<int>(std::min<Index>(side_, height - y)),
                                   static_cast<int>(std::min<Index>(side_, width - x))});
        }
      }
    }
    const Index taps = shape_.window.taps();
    for (Index channel = 0; channel < shape_.input.channels; ++channel) {
      filters_.push_back({((channel * taps) + (direction_ < 0 ? taps - 1 : 0)) * channels,
                          filter_side_, filter_side_});
    }
  }

  void run_band(const Operands& given, const Band& band) const {
    const ImageKernels<T>& images = kernels_->images;
    const Index outputs = shape_.output.channels;
    T* filters = band.filters;
    for (Index column = 0; column < outputs; column += strip_) {
      const Index columns = std::min(strip_, outputs - column);
      const Squares tiles{&output_tiles_[band.tile], band.tiles,        columns,
                          shape_.output.line(),      outputs,           of_outputs_.place,
                          of_outputs_.row};
      if (!is_forward_) images.evaluate(side_, tiles, given.second + band.before + column, band.outputs);
      for (Index channel = 0; channel < shape_.input.channels; channel += block_) {
        const Squares block{&filters_[channel],
                            std::min(block_, shape_.input.channels - channel),
                            columns,
                            direction_ * filter_side_ * outputs,
                            direction_ * outputs,
                            of_filters_.place,
                            of_filters_.row};
        if (is_forward_ && band.is_first)
          images.evaluate(filter_side_, block, given.second + column, filters);
        multiply_places(band, channel, block, filters);
        if (!is_forward_ && band.is_last)
          images.interpolate(filter_side_, block, filters, nullptr, given.result + column);
        if (!has_one_band_) filters += of_filters_.numbers();
      }
      if (is_forward_) {
        images.interpolate(side_, tiles, band.outputs,
                           given.bias != nullptr ? given.bias + column : nullptr,
                           given.result + band.before + column);
      }
    }
  }

  void multiply_places(const Band& band, Index channel, const Squares& block, T* filters) const {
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
      T* weights = filters + (place * of_filters_.place);
      job.a = band.inputs + (place * of_inputs_.place) + channel;
      job.b = is_forward_ ? weights : outputs;
      job.c = is_forward_ ? outputs : weights;
      job.d = adds ? job.c : nullptr;
      kernels_->product(job);
    }
  }

  bool is_forward_;
  ConvolutionShape shape_;
  const CpuKernels<T>* kernels_;
  int filter_side_, side_;
  Index direction_;
  PaddedImages padded_;
  Index band_;
  bool has_one_band_;
  Index strip_ = 0, block_ = 0;
  PlaceMatrices of_inputs_, of_outputs_, of_filters_;
  std::vector<Squares::Square> input_tiles_, output_tiles_, filters_;
  std::vector<Index> rows_, a_rows_;
  std::vector<DepthStep> steps_;
};

}  // namespace

double direct_work(ConvolutionRole role, const ConvolutionShape& shape, Index lanes) {
  const auto [height, width] = shape.window.size;
  const Index each_line = role == ConvolutionRole::kInputGradient
                              ? parts_of(width * shape.input.channels, lanes) * shape.output.channels
                              : width * shape.input.channels * parts_of(shape.output.channels, lanes);
  return static_cast<double>(shape.images * shape.output.pixels() * height * each_line);
}

double winograd_work(const ConvolutionShape& shape, Index lanes) {
  const SlidingWindow& window = shape.window;
  constexpr SlidingWindow::Pair kOnes{1, 1};
  if (shape.groups > 1 || window.stride != kOnes || window.dilation != kOnes ||
      window.size[0] != window.size[1] || (window.size[0] != 3 && window.size[0] != 5))
    return INFINITY;
  // Its products are shallow, and so slower than a direct one.
  constexpr Index kEachProduct = kPlaces * 5 / 4;
  constexpr Index kEachTransform = 300;
  const Index tiles = shape.images * tiles_of_an_image(shape);
  const Index outputs = parts_of(shape.output.channels, lanes);
  const Index pairs = shape.input.channels * outputs;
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

template std::unique_ptr<const Convolution<float>> make_winograd(ConvolutionRole, const ConvolutionShape&, bool, const CpuKernels<float>&);
template std::unique_ptr<const Convolution<double>> make_winograd(ConvolutionRole, const ConvolutionShape&, bool, const CpuKernels<double>&);

}  // namespace starling
