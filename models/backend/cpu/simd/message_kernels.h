// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// See MessageKernels. Where a codec's own code works in doubles, so does this.
template <class T>
class MessageLoops {
  using V = Vectors<T>;
  using Vector = V::Vector;
  using Wide = Vectors<double>;
  using Doubles = Wide::Vector;
  using WordTag = hn::RebindToUnsigned<Wide::Tag>;
  using Words = hn::Vec<WordTag>;

 public:
  static double sum_of_squares(const T* numbers, Index count) {
    return wide_sum(numbers, count, [](Doubles x) { return x * x; });
  }
  static double sum_of_magnitudes(const T* numbers, Index count) {
    return wide_sum(numbers, count, [](Doubles x) { return hn::Abs(x); });
  }

  static void keep_signs(T* numbers, Index count, T scale) {
    for (Index i = 0; i < count; ++i) numbers[i] = numbers[i] < 0 ? -scale : scale;
  }

  static void round_at_random(T* numbers, DrawRun draws, double norm, double levels) {
    Words states = states_of(draws);
    change_widely(numbers, draws.count, [&](Doubles x) {
      const Doubles exact = hn::Abs(x) / Wide::all(norm) * Wide::all(levels);
      const Doubles level =
          hn::Min(hn::Floor(exact + fractions(next_words(states, draws), 53)), Wide::all(levels));
      const Doubles size = Wide::all(norm) * level / Wide::all(levels);
      return hn::IfThenElse(x < Doubles{}, hn::Neg(size), size);
    });
  }

  static void keep_largest(T* numbers, Index count, Index kept, T absent, T* room) {
    auto [least, ties] = nth_magnitude(numbers, count, kept, room);
    Index first = 0;
    for (; ties > 0; first += V::kLanes) {
      const Index length = std::min(V::kLanes, count - first);
      const typename V::Part part(length);
      const Vector x = part.load(numbers + first);
      if (hn::AllFalse(typename V::Tag(), hn::Abs(x) == V::all(least))) {
        part.store(numbers + first, hn::IfThenElse(hn::Abs(x) > V::all(least), x, V::all(absent)));
        continue;
      }
      for (T& number : std::span(numbers + first, length)) {
        if (std::abs(number) < least || (std::abs(number) == least && ties-- <= 0)) number = absent;
      }
    }
    for (Index i = first; i < count; ++i)
      numbers[i] = std::abs(numbers[i]) > least ? numbers[i] : absent;
  }

  static void keep_marked(T* numbers, Index count, const std::uint64_t* marks, T absent) {
    for (Index i = 0; i < count; i += V::kLanes) {
      const std::uint64_t own = marks[i / 64] >> (i % 64);
      const auto is_kept =
          hn::LoadMaskBits(typename V::Tag(), reinterpret_cast<const std::uint8_t*>(&own));
      const typename V::Part part(count - i);
      part.store(numbers + i, hn::IfThenElse(is_kept, part.load(numbers + i), V::all(absent)));
    }
  }

  static void add_noise(T* numbers, DrawRun of_radius, DrawRun of_angle, int bits,
                        double deviation) {
    const Wide::Tag tag;
    Words radii = states_of(of_radius);
    Words angles = states_of(of_angle);
    change_widely(numbers, of_radius.count, [&](Doubles x) {
      const Doubles radius =
          hn::Sqrt(hn::Log(tag, Wide::all(1) - fractions(next_words(radii, of_radius), bits)) *
                   Wide::all(-2));
      const Doubles angle =
          fractions(next_words(angles, of_angle), bits) * Wide::all(2 * std::numbers::pi);
      return x + (Wide::all(deviation) * radius * hn::Cos(tag, angle));
    });
  }

  static void to_whole_numbers(const T* numbers, DrawRun draws, bool has_draws, double range,
                               double scale, std::int64_t* out) {
    const hn::RebindToSigned<Wide::Tag> whole;
    Words states = states_of(draws);
    for (Index i = 0; i < draws.count; i += Wide::kLanes) {
      const Doubles scaled = hn::Clamp(load_widely(numbers + i, draws.count - i), Wide::all(-range),
                                       Wide::all(range)) *
                             Wide::all(scale);
      const Doubles rounded =
          has_draws ? hn::Floor(scaled + fractions(next_words(states, draws), 24)) : scaled;
      hn::StoreN(hn::ConvertInRangeTo(whole, rounded), whole, out + i, draws.count - i);
    }
  }

  static void add_masks(std::int64_t* numbers, Index count, std::span<const std::uint64_t> added,
                        std::span<const std::uint64_t> subtracted) {
    // Each word of a stream masks two numbers, and a block of them stays in the nearest cache.
    constexpr Index kBlock = 1024;
    const hn::Repartition<std::uint32_t, WordTag> halves;
    alignas(64) std::uint32_t sums[kBlock];
    for (Index first = 0; first < count; first += kBlock) {
      std::fill_n(sums, kBlock, 0);
      for (const bool adds : {true, false}) {
        for (const std::uint64_t key : adds ? added : subtracted) {
          const DrawRun run{key + ((1 + (first / 2)) * starling::detail::kGoldenGamma),
                            starling::detail::kGoldenGamma};
          Words states = states_of(run);
          for (Index i = 0; i < kBlock; i += 2 * Wide::kLanes) {
            const auto mask = hn::BitCast(halves, next_words(states, run));
            const auto before = hn::Load(halves, sums + i);
            hn::Store(adds ? before + mask : before - mask, halves, sums + i);
          }
        }
      }
      for (Index i = 0; i < std::min(kBlock, count - first); ++i)
        numbers[first + i] = static_cast<std::uint32_t>(numbers[first + i] + sums[i]);
    }
  }

 private:
  [[gnu::always_inline]] static Doubles load_widely(const T* from, Index left) {
    if constexpr (sizeof(T) == 8) {
      return Wide::Part(left).load(from);
    } else {
      const hn::Rebind<T, Wide::Tag> narrow;
      return hn::PromoteTo(Wide::Tag(), left >= Wide::kLanes ? hn::LoadU(narrow, from)
                                                             : hn::LoadN(narrow, from, left));
    }
  }

  template <class Change>
  [[gnu::always_inline]] static void change_widely(T* numbers, Index count, const Change& change) {
    for (Index i = 0; i < count; i += Wide::kLanes) {
      const Doubles made = change(load_widely(numbers + i, count - i));
      if constexpr (sizeof(T) == 8) {
        Wide::Part(count - i).store(numbers + i, made);
      } else if (const hn::Rebind<T, Wide::Tag> narrow; count - i >= Wide::kLanes) {
        hn::StoreU(hn::DemoteTo(narrow, made), narrow, numbers + i);
      } else {
        hn::StoreN(hn::DemoteTo(narrow, made), narrow, numbers + i, count - i);
      }
    }
  }

  template <class Term>
  static double wide_sum(const T* numbers, Index count, const Term& term) {
    Doubles sums[4] = {};
    Index i = 0;
    for (; i + (4 * Wide::kLanes) <= count; i += 4 * Wide::kLanes) {
      for (Index j = 0; j < 4; ++j)
        sums[j] += term(load_widely(numbers + i + (j * Wide::kLanes), Wide::kLanes));
    }
    for (; i < count; i += Wide::kLanes) sums[0] += term(load_widely(numbers + i, count - i));
    return Wide::sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  static Words states_of(const DrawRun& run) {
    return hn::Set(WordTag(), run.state) + (hn::Iota(WordTag(), 0) * hn::Set(WordTag(), run.step));
  }
  /// As detail::scramble().
  [[gnu::always_inline]] static Words next_words(Words& states, const DrawRun& run) {
    const WordTag tag;
    Words words = std::exchange(states, states + hn::Set(tag, run.step * Wide::kLanes));
    words = (words ^ hn::ShiftRight<30>(words)) * hn::Set(tag, starling::detail::kFirstMixer);
    words = (words ^ hn::ShiftRight<27>(words)) * hn::Set(tag, starling::detail::kSecondMixer);
    return words ^ hn::ShiftRight<31>(words);
  }
  [[gnu::always_inline]] static Doubles fractions(Words words, int bits) {
    return hn::ConvertTo(Wide::Tag(), hn::ShiftRightSame(words, 64 - bits)) *
           Wide::all(1 / static_cast<double>(std::uint64_t{1} << bits));
  }

  /// The `rank`th largest, counted from 1, and its rank among its equals. Each round keeps the
  /// magnitudes on the right side of a pivot, which a sample puts just beyond the one that is
  /// sought.
  static std::pair<T, Index> nth_magnitude(const T* numbers, Index count, Index rank, T* room) {
    constexpr Index kSample = 128;
    const typename V::Tag tag;
    while (count > 2 * kSample) {
      std::array<T, kSample> sample;
      // A stride of the golden ratio falls in step with no pattern of the numbers.
      for (Index i = 0; i < kSample; ++i)
        sample[i] =
            std::abs(numbers[((i + 1) * starling::detail::kGoldenGamma >> 32U) * count >> 32U]);
      const Index place =
          std::clamp<Index>((rank * kSample / count) + (2 * rank < count ? 4 : -4), 0, kSample - 1);
      std::ranges::nth_element(sample, sample.begin() + place, std::greater());
      const T pivot = sample[place];
      Index above = 0;
      Index level = 0;
      for (Index i = 0; i < count; i += V::kLanes) {
        const Vector sizes = hn::Abs(hn::LoadNOr(V::all(NAN), tag, numbers + i, count - i));
        above += hn::CountTrue(tag, sizes > V::all(pivot));
        level += hn::CountTrue(tag, sizes == V::all(pivot));
      }
      if (rank > above && rank <= above + level) return {pivot, rank - above};
      Index left = 0;
      for (Index i = 0; i < count; i += V::kLanes) {
        const Vector sizes = hn::Abs(hn::LoadNOr(V::all(NAN), tag, numbers + i, count - i));
        const auto stays = rank <= above ? sizes > V::all(pivot) : sizes < V::all(pivot);
        V::store(room + left, hn::Compress(sizes, stays));
        left += hn::CountTrue(tag, stays);
      }
      if (rank > above) rank -= above + level;
      numbers = room;
      count = left;
    }
    for (Index i = 0; i < count; ++i) room[i] = std::abs(numbers[i]);
    std::nth_element(room, room + rank - 1, room + count, std::greater());
    return {room[rank - 1], std::count(room, room + rank, room[rank - 1])};
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace starling::HWY_NAMESPACE
