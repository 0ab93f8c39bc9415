// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

/// The part of CpuKernels that works on one channel of a group of images. See Pooling.
template <class T>
class PoolingKernels {
  using V = Vectors<T>;
  using Index = V::Index;
  using Vector = V::Vector;
  static constexpr Index kLanes = V::kLanes;

 public:
  static void pool(const Pooling<T>& job) {
    for_each_window(job, [out = job.out](const auto& window) {
      V::store(out + window.place, window.pooled(), window.count);
    });
  }

  static ErrorSums<T> sum_errors(const Pooling<T>& job, const T* error, T centre) {
    Vector plain{};
    Vector weighted{};
    for_each_window(job, [&](const auto& window) {
      Vector own_plain{};
      Vector own_weighted{};
      window.share_out(error, [&](T* /*place*/, Vector x, Vector share) {
        own_plain += share;
        own_weighted += share * (x - V::all(centre));
      });
      plain += own_plain;
      weighted += own_weighted;
    });
    return {V::sum_lanes(plain), V::sum_lanes(weighted)};
  }

  static T unpool(const Pooling<T>& job, const T* error, T slope, T intercept) {
    Vector total{};
    for_each_window(job, [&](const auto& window) {
      Vector own{};
      window.share_out(error, [&](T* place, Vector x, Vector share) {
        own += share;
        V::store(place, (window.scale * share) + ((V::all(slope) * x) + V::all(intercept)),
                 window.count);
      });
      total += own;
    });
    return V::sum_lanes(total);
  }

  /// In two passes, since a mean of squares would cancel where the mean is large.
  static Moments<T> moments(const T* plane, Index lines, Index width, Index line) {
    const auto mean_of = [&](const auto& term) {
      Vector total{};
      for (const T* start = plane; start < plane + (lines * line); start += line) {
        Vector even{};
        Vector odd{};
        Index at = 0;
        for (; at + (2 * kLanes) <= width; at += 2 * kLanes) {
          even += term(V::load(start + at));
          odd += term(V::load(start + at + kLanes));
        }
        for (; at < width; at += kLanes)
          even += hn::IfThenElseZero(V::first_lanes(width - at), term(V::load(start + at)));
        total += even + odd;
      }
      return V::sum_lanes(total) / static_cast<T>(lines * width);
    };
    const T mean = mean_of([](Vector x) { return x; });
    return {mean, mean_of([&](Vector x) { return (x - V::all(mean)) * (x - V::all(mean)); })};
  }

 private:
  /// One vector's worth of the examples of a window. A `Side` of 0 stands for any shape.
  template <int Side, bool Averages>
  struct Window {
    Index height, width, line, group;
    Vector scale, shift;
    Vector floor;  ///< 0 for ReLU, and otherwise minus infinity.
    T* corner = nullptr;
    Index place = 0;  ///< In the output.
    Index count = 0;  ///< The examples from here on, which may be more than a vector holds.

    template <class Visit>
    [[gnu::always_inline]] void for_each_input(const Visit& visit) const {
      for (Index y = 0; y < (Side > 0 ? Side : height); ++y) {
        for (Index x = 0; x < (Side > 0 ? Side : width); ++x) {
          T* input = corner + (y * line) + (x * group);
          visit(input, V::load(input));
        }
      }
    }

    [[gnu::always_inline]] Vector pooled() const {
      Vector result = Averages ? Vector{} : floor;
      for_each_input([&](T* /*input*/, Vector x) {
        const Vector y = hn::MulAdd(scale, x, shift);
        result = Averages ? result + hn::Max(y, floor) : hn::Max(y, result);
      });
      return Averages ? result / V::all(static_cast<T>(height * width)) : result;
    }

    /// Calls `visit(input, x, its share of the error)`. As in PyTorch, the first of equal inputs
    /// takes the whole error.
    template <class Visit>
    [[gnu::always_inline]] void share_out(const T* error, const Visit& visit) const {
      Vector left = hn::IfThenElseZero(V::first_lanes(count), V::load(error + place));
      if constexpr (Averages) {
        left /= V::all(static_cast<T>(height * width));
        for_each_input([&](T* input, Vector x) {
          visit(input, x, hn::IfThenElseZero(hn::MulAdd(scale, x, shift) > floor, left));
        });
      } else {
        const Vector top = pooled();
        left = hn::IfThenElseZero(top > floor, left);
        // All are read first, since a load waits for an earlier store that overlaps it in part.
        std::array<Vector, std::size_t{Side} * Side> read;
        std::size_t next = 0;
        if constexpr (Side > 0) for_each_input([&](T* /*input*/, Vector x) { read[next++] = x; });
        next = 0;
        for_each_input([&](T* input, Vector x) {
          if constexpr (Side > 0) x = read[next++];
          const Vector taken = hn::IfThenElseZero(hn::MulAdd(scale, x, shift) == top, left);
          left -= taken;
          visit(input, x, taken);
        });
      }
    }
  };

  template <int Side, bool Averages, class Body>
  [[gnu::always_inline]] static void for_each_window_of(const Pooling<T> job, const Body& body) {
    Window<Side, Averages> window{job.window_height,
                                  job.window_width,
                                  job.in_line,
                                  job.group,
                                  V::all(job.scale),
                                  V::all(job.shift),
                                  V::all(job.rectifies ? 0 : -INFINITY)};
    for (Index line = 0; line < job.lines; ++line) {
      for (Index column = 0; column < job.columns; ++column) {
        T* corner = job.in + (line * job.window_height * job.in_line) +
                    (column * job.window_width * job.group);
        for (Index at = 0; at < job.group; at += kLanes) {
          window.corner = corner + at;
          window.place = (line * job.out_line) + (column * job.group) + at;
          window.count = job.group - at;
          body(window);
        }
      }
    }
  }

  template <class Body>
  [[gnu::always_inline]] static void for_each_window(const Pooling<T>& job, const Body& body) {
    const Index side = job.window_height == job.window_width ? job.window_height : 0;
    if (side == 1) {
      for_each_window_of<1, false>(job, body);
    } else if (job.averages) {
      for_each_window_of<0, true>(job, body);
    } else if (side == 2) {
      for_each_window_of<2, false>(job, body);
    } else {
      for_each_window_of<0, false>(job, body);
    }
  }
};

}  // namespace starling::HWY_NAMESPACE
