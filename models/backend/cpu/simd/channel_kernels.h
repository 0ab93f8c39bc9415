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
  static void depthwise(const Depthwise& job, const T* images, const T* filters, const T* bias, T* out) {
    constexpr int kPixels = 8;
    Index pixel = 0;
    for (; pixel + kPixels <= job.pixels; pixel += kPixels)
      depthwise_tile<kPixels>(job, pixel, images, filters, bias, out);
    for (; pixel < job.pixels; ++pixel) depthwise_tile<1>(job, pixel, images, filters, bias, out);
  }

  static void spread_depthwise(const Depthwise& given, const T* errors, const T* filters, T* sums) {
    const Depthwise job = given;
    for (Index pixel = 0; pixel < job.pixels; ++pixel, errors += job.channels) {
      for (Index channel = 0; channel < job.channels; channel += kLanes) {
        const Part part(job.channels - channel);
        const Vector error = part.load(errors + channel);
        T* corner = sums + job.corners[pixel] + channel;
        for (Index tap = 0; tap < job.taps; ++tap) {
          T* place = corner + job.offsets[tap];
          part.store(place, hn::MulAdd(error, part.load(filters + (tap * job.channels) + channel), part.load(place)));
        }
      }
    }
  }

  static void correlate_depthwise(const Depthwise& job, const T* images, const T* errors, T* sums) {
    // A band of pixels stays in the nearest cache while its channels and taps pass.
    const Index band = std::max<Index>(2048 / job.channels, 32);
    for (Index first = 0; first < job.pixels; first += band) {
      Depthwise part = job;
      part.pixels = std::min(band, job.pixels - first);
      part.corners += first;
      V::template in_even_tiles<9>(job.taps, [&](auto taps, Index tap) {
        correlation_tile<taps()>(part, tap, images, errors + (first * job.channels), sums);
      });
    }
  }

  static void pool(const PixelSources& job, Index images, const T* in, T* out, T* winners) {
    const Index channels = job.input.channels;
    const Index* const sources = job.sources.data();
    for (Index image = 0; image < images; ++image, in += job.input.numbers()) {
      for_each_vector(job, image, [&](Index pixel, Index first, Index end, Index at, Index channel) {
        const Part part(channels - channel);
        Vector result = part.load(in + sources[first] + channel);
        if (!job.shares.empty()) {
          for (Index i = first + 1; i < end; ++i) result += part.load(in + sources[i] + channel);
          part.store(out + at, result * V::all(static_cast<T>(job.shares[pixel])));
          return;
        }
        // As in PyTorch, the first of equal numbers wins, and NaN beats all.
        Vector winner{};
        Vector place{};
        for (Index i = first + 1; i < end; ++i) {
          const Vector other = part.load(in + sources[i] + channel);
          const auto wins = hn::Or(other > result, hn::IsNaN(other));
          place += V::all(1);
          result = hn::IfThenElse(wins, other, result);
          winner = hn::IfThenElse(wins, place, winner);
        }
        part.store(out + at, result);
        if (winners != nullptr) part.store(winners + at, winner);
      });
    }
  }

  static void unpool(const PixelSources& job, Index images, const T* errors, const T* winners, T* in) {
    const Index channels = job.input.channels;
    const Index* const sources = job.sources.data();
    const bool adds = !job.uses_each_once;
    for (Index image = 0; image < images; ++image, in += job.input.numbers()) {
      if (adds) std::fill_n(in, job.input.numbers(), 0);
      for_each_vector(job, image, [&](Index pixel, Index first, Index end, Index at, Index channel) {
        const Part part(channels - channel);
        Vector error = part.load(errors + at);
        if (winners == nullptr) error *= V::all(static_cast<T>(job.shares[pixel]));
        Vector to_winner = winners != nullptr ? part.load(winners + at) : Vector{};
        const Vector step = V::all(winners != nullptr ? 1 : 0);
        for (Index i = first; i < end; ++i, to_winner -= step) {
          T* place = in + sources[i] + channel;
          const Vector share = hn::IfThenElseZero(to_winner == Vector{}, error);
          part.store(place, adds ? share + part.load(place) : share);
        }
      });
    }
  }

 private:
  /// Calls `visit(pixel, first source, end of its sources, place in the output, channel)`.
  template <class Visit>
  [[gnu::always_inline]] static void for_each_vector(const PixelSources& job, Index image, const Visit& visit) {
    const Index channels = job.output.channels;
    const Index pixels = job.output.pixels();
    const Index* const ends = job.ends.data();
    Index at = image * pixels * channels;
    for (Index pixel = 0, first = 0; pixel < pixels; first = ends[pixel++], at += channels) {
      for (Index channel = 0; channel < channels; channel += kLanes)
        visit(pixel, first, ends[pixel], at + channel, channel);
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
      for (Index tap = 0; tap < job.taps; ++tap) {
        const Vector weight = part.load(filters + (tap * job.channels) + channel);
        const Index offset = job.offsets[tap] + channel;
#pragma GCC unroll 8
        for (int i = 0; i < Pixels; ++i) sums[i] = hn::MulAdd(weight, part.load(corners[i] + offset), sums[i]);
      }
#pragma GCC unroll 8
      for (int i = 0; i < Pixels; ++i) part.store(out + ((pixel + i) * job.channels) + channel, sums[i]);
    }
  }

  template <int Taps>
  [[gnu::noinline]] static void correlation_tile(const Depthwise job, Index tap, const T* images,
                                                 const T* errors, T* totals) {
    for (Index channel = 0; channel < job.channels; channel += kLanes) {
      const Part part(job.channels - channel);
      const T* taps[Taps];
      for (int i = 0; i < Taps; ++i) taps[i] = images + job.offsets[tap + i] + channel;
      Vector sums[Taps] = {};
      for (Index pixel = 0; pixel < job.pixels; ++pixel) {
        const Vector error = part.load(errors + (pixel * job.channels) + channel);
#pragma GCC unroll 9
        for (int i = 0; i < Taps; ++i)
          sums[i] = hn::MulAdd(error, part.load(taps[i] + job.corners[pixel]), sums[i]);
      }
#pragma GCC unroll 9
      for (int i = 0; i < Taps; ++i) {
        T* total = totals + ((tap + i) * job.channels) + channel;
        part.store(total, part.load(total) + sums[i]);
      }
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
