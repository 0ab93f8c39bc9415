#include <gtest/gtest.h>

#include <cmath>
#include "models/codecs/builtin_codecs.h"
#include "models/program/layout_builder.h"
#include "models/spec/segments.h"
#include "models/training/schedule.h"
#include "tests/support/assertions.h"

namespace starling::compression_test {
namespace {

using Numbers = std::vector<double>;

Numbers received(const Numbers& numbers, const Encoding& encoding, std::int64_t bytes,
                 RandomKey key = 0) {
  const std::string payload = encode_payload(numbers, encoding, key);
  EXPECT_EQ(payload.size(), bytes);
  return decode_payload(payload, std::ssize(numbers), encoding);
}

const Numbers kFive{0.5, -3, 1, 0, -1};

TEST(Codecs, GiveTheirValuesInTheirBytes) {
  EXPECT_EQ(received(kFive, {Codec::kTopK, 32, 2}, 8 + 1), (Numbers{0, -3, 1, 0, 0}));
  EXPECT_EQ(received(kFive, {Codec::kTopK, 64, 5}, 40 + 2), kFive);
  EXPECT_EQ(received(kFive, {Codec::kSign, 1}, 4 + 1), (Numbers{1.1F, -1.1F, 1.1F, 1.1F, -1.1F}));
  EXPECT_EQ(received({1.00390625, 1.01171875, -0x1p100}, {Codec::kBfloat16, 16}, 6),
            (Numbers{1, 1.015625, -0x1p100}));
}

TEST(Codecs, RandomKKeepsWhatAShuffleWouldDraw) {
  for (const auto& [count, kept] : {std::pair{1, 1}, {64, 63}, {65, 65}, {1000, 1}, {1000, 500}}) {
    std::vector<int> drawn = Random(count + kept).sample(count, kept);
    std::ranges::sort(drawn);
    EXPECT_EQ(KeptPlaces(count, kept, Random(count + kept)).in_order(),
              std::vector<std::uint32_t>(drawn.begin(), drawn.end()));
  }
}

TEST(Codecs, QsgdIsUnbiasedAndRandomKIsUniform) {
  Numbers rounded(5);
  Numbers sampled(5);
  constexpr int kDraws = 20'000;
  for (int key = 0; key < kDraws; ++key) {
    const Numbers levels = received(kFive, {Codec::kQsgd, 2, 3}, 8 + 2, subkey(0, key));
    const Numbers kept = received(kFive, {Codec::kRandomK, 32, 2}, 8 + 1, subkey(0, key));
    ASSERT_TRUE(levels[0] == 0 || std::abs(levels[0] - std::sqrt(10.25)) < 1e-6);
    for (int i = 0; i < 5; ++i) {
      rounded[i] += levels[i] / kDraws;
      sampled[i] += kept[i] * 2.5 / kDraws;
    }
  }
  EXPECT_LT(largest_difference(rounded, kFive), 0.04);  // About four standard errors.
  EXPECT_LT(largest_difference(sampled, kFive), 0.1);
}

TEST(Codecs, RunningStatisticsTravelApartAndUncompressed) {
  const Layout layout = LayoutBuilder({3}).dense(2).batch_norm().classifier(2);
  const Segments pieces = segments(layout, {Codec::kUniform, 4, 0, true});
  ASSERT_EQ(pieces.size(), 7);
  EXPECT_EQ(pieces.front().count, 6);
  EXPECT_EQ(pieces.back().offset, 18);
  EXPECT_EQ(pieces.back().encoding, Encoding::floating(32));
}

TEST(Schedules, FollowTheirFormulas) {
  using enum Schedule::Kind;
  const auto first_five = [](const Schedule& schedule) {
    return Numbers{schedule.at(0), schedule.at(1), schedule.at(2), schedule.at(3), schedule.at(4)};
  };
  EXPECT_LT(largest_difference(first_five({kCosine, 3, 0.2}), {1, 0.8, 0.4, 0.2, 0.2}), 1e-15);
  EXPECT_EQ(first_five({kLinear, 2, 0, 2}), (Numbers{0.5, 1, 1, 0.5, 0}));
  EXPECT_EQ(Schedule({kInverseRoot, 2}).at(6), 0.5);
}

}  // namespace
}  // namespace starling::compression_test
