// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// The part of ImageKernels that treats each channel alone.
template <class T>
class ChannelKernels {
  using V = Vectors<T>;
  using Vector = V::Vector;
  using Part = V::Part;
  static constexpr Index kLanes = V::kLanes;

 public:
  static void depthwise(const Depthwise& job, const T* images, const T* filters, const T* bias,
                        T* out) {
    V::template in_even_tiles<8>(job.pixels, [&](auto pixels, Index first) {
      depthwise_tile<pixels()>(job, first, images, filters, bias, out);
    });
  }

  static void correlate_depthwise(const Depthwise& job, const T* images, const T* errors, T* sums) {
    // A band of pixels stays in the nearest cache while its channels and taps pass.
    const Index band = std::max<Index>(2048 / job.channels, 32);
    for (Index first = 0; first < job.pixels; first += band) {
      Depthwise part = job;
      part.pixels = std::min(band, job.pixels - first);
      part.places += first;
      part.corners += first;
      V::template in_even_tiles<9>(std::ssize(job.taps), [&](auto taps, Index tap) {
        correlation_tile<taps()>(part, tap, images, errors, sums);
      });
    }
  }

  static void pool(const PixelSources& job, Index images, const T* in, const T* slopes, T* out,
                   T* winners) {
    const double* const shares = job.shares.empty() ? nullptr : job.shares.data();
    if (shares != nullptr) {
      for_each_window<0>(job, images, [=](const Window& window, Index count) {
        Vector total{};
        for (Index i = 0; i < count; ++i) total += window.part.load(in + window.source(i));
        window.part.store(out + window.place, total * V::all(static_cast<T>(shares[window.pixel])));
      });
      return;
    }
    for_windows_of_any_size(
        job, images, [=](const Window& window, Index count) __attribute__((always_inline)) {
          const Vector slope =
              slopes != nullptr ? window.part.load(slopes + window.in_image_row) : V::all(1);
          Vector chosen = window.part.load(in + window.source(0));
          Vector winner{};
#pragma GCC unroll 4
          for (Index i = 1; i < count; ++i) {
            // As in PyTorch, the first of equal numbers wins, and NaN beats all.
            const Vector other = window.part.load(in + window.source(i));
            const auto wins = hn::Or(other * slope > chosen * slope, hn::IsNaN(other));
            winner = hn::IfThenElse(wins, V::all(static_cast<T>(i)), winner);
            chosen = hn::IfThenElse(wins, other, chosen);
          }
          window.part.store(out + window.place, chosen);
          if (winners != nullptr) window.part.store(winners + window.place, winner);
        });
  }

  static void unpool(const PixelSources& job, Index images, const T* errors, const T* winners,
                     T* in) {
    const double* const shares = job.shares.data();
    const bool adds = !job.uses_each_once;
    // Images are cleared one by one, and so are still in the cache when they are added to.
    for (Index image = 0; image < images; ++image, in += job.input.numbers()) {
      if (adds) std::fill_n(in, job.input.numbers(), 0);
      const Index before = image * job.output.numbers();
      for_windows_of_any_size(
          job, 1, [=](const Window& window, Index count) __attribute__((always_inline)) {
            const Vector error = window.part.load(errors + before + window.place);
            const Vector other = winners != nullptr
                                     ? window.part.load(winners + before + window.place)
                                     : V::all(static_cast<T>(shares[window.pixel]));
#pragma GCC unroll 4
            for (Index i = 0; i < count; ++i) {
              T* place = in + window.source(i);
              const Vector share =
                  winners != nullptr ? hn::IfThenElseZero(other == V::all(static_cast<T>(i)), error)
                                     : error * other;
              window.part.store(place, adds ? share + window.part.load(place) : share);
            }
          });
    }
  }

  static void unpool_through_norm(const PixelSources& job, Index images, const T* errors,
                                  const T* winners, const NormGradient<T>& given, T* in) {
    for_windows_of_any_size(
        job, images,
        [=, norm = given](const Window& window, Index count) __attribute__((always_inline)) {
          const Part part = window.part;
          const Vector winner = part.load(winners + window.place);
          const Vector slope = part.load(norm.slope + window.in_image_row);
          const Vector of_losers = part.load(norm.intercept + window.in_image_row);
          const Vector of_winner =
              hn::MulAdd(part.load(errors + window.place),
                         part.load(norm.scale + window.in_image_row), of_losers);
#pragma GCC unroll 4
          for (Index i = 0; i < count; ++i) {
            const Vector added =
                hn::IfThenElse(winner == V::all(static_cast<T>(i)), of_winner, of_losers);
            part.store(in + window.source(i),
                       hn::MulAdd(part.load(norm.x + window.source(i)), slope, added));
          }
        });
  }

 private:
  /// One vector of the channels of a pixel of the output.
  struct Window {
    Index source(Index i) const { return start + sources[i]; }

    Part part;
    Index pixel, place, start, in_image_row;
    const Index* sources;
  };

  /// Calls `visit(window, its count of sources)`. A `Count` of 0 stands for any.
  template <int Count, class Visit>
  [[gnu::noinline]] static void for_each_window(const PixelSources& job, Index images,
                                                const Visit visit) {
    const Index channels = job.output.channels;
    const Index pixels = job.output.pixels();
    const Index each = job.input.numbers();
    const Index* const ends = job.ends.data();
    const Index* const sources = job.sources.data();
    const Index whole = channels / kLanes * kLanes;
    const Part all(kLanes);
    const Part last(channels - whole);
    for (Index image = 0, place = 0; image < images; ++image) {
      for (Index pixel = 0, first = 0; pixel < pixels; ++pixel, place += channels) {
        const Index count = Count > 0 ? Count : ends[pixel] - first;
        for (Index channel = 0; channel < whole; channel += kLanes)
          visit(Window{all, pixel, place + channel, (image * each) + channel,
                       (image * channels) + channel, sources + first},
                count);
        if (whole < channels)
          visit(Window{last, pixel, place + whole, (image * each) + whole,
                       (image * channels) + whole, sources + first},
                count);
        first += count;
      }
    }
  }

  template <class Visit>
  static void for_windows_of_any_size(const PixelSources& job, Index images, const Visit& visit) {
    if (job.sources_each == 4) {
      for_each_window<4>(job, images, visit);
    } else {
      for_each_window<0>(job, images, visit);
    }
  }

  template <int Pixels>
  [[gnu::noinline]] static void depthwise_tile(const Depthwise& given, Index pixel, const T* images,
                                               const T* filters, const T* bias, T* out) {
    const Depthwise job = given;
    const T* corners[Pixels];
    for (int i = 0; i < Pixels; ++i) corners[i] = images + job.corners[pixel + i];
    for (Index channel = 0; channel < job.channels; channel += kLanes) {
      const Part part(job.channels - channel);
      Vector sums[Pixels];
      for (Vector& sum : sums) sum = bias != nullptr ? part.load(bias + channel) : Vector{};
      for (const Depthwise::Tap& tap : job.taps) {
        const Vector weight = part.load(filters + tap.weight + channel);
        const Index offset = tap.source + channel;
#pragma GCC unroll 8
        for (int i = 0; i < Pixels; ++i)
          sums[i] = hn::MulAdd(weight, part.load(corners[i] + offset), sums[i]);
      }
#pragma GCC unroll 8
      for (int i = 0; i < Pixels; ++i) part.store(out + job.places[pixel + i] + channel, sums[i]);
    }
  }

  template <int Taps>
  [[gnu::noinline]] static void correlation_tile(const Depthwise job, Index tap, const T* images,
                                                 const T* errors, T* totals) {
    for (Index channel = 0; channel < job.channels; channel += kLanes) {
      const Part part(job.channels - channel);
      const T* taps[Taps];
      for (int i = 0; i < Taps; ++i) taps[i] = images + job.taps[tap + i].source + channel;
      Vector sums[Taps] = {};
      for (Index pixel = 0; pixel < job.pixels; ++pixel) {
        const Vector error = part.load(errors + job.places[pixel] + channel);
#pragma GCC unroll 9
        for (int i = 0; i < Taps; ++i)
          sums[i] = hn::MulAdd(error, part.load(taps[i] + job.corners[pixel]), sums[i]);
      }
#pragma GCC unroll 9
      for (int i = 0; i < Taps; ++i) {
        T* total = totals + job.taps[tap + i].weight + channel;
        part.store(total, part.load(total) + sums[i]);
      }
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
