#include "models/codecs/codec.h"

#include <cmath>

#include "sim/base/random.h"
#include "tests/support/assertions.h"

namespace starling::codec_test {
namespace {

using Numbers = std::vector<double>;

Numbers round_trip(const Numbers& numbers, const Encoding& encoding) {
  const std::string payload = encode_payload(numbers, encoding);
  EXPECT_EQ(payload.size(), encoding.payload_bytes(std::ssize(numbers)));
  return decode_payload(payload, std::ssize(numbers), encoding);
}

TEST(Quantizing, GivesTheNearestLevelAndTiesGoUp) {
  EXPECT_EQ(round_trip({-3, -2, -1.9, -0.1, 0, 1.9, 2, 3}, Encoding::uniform(2, 32)),
            (Numbers{-3, -1, -1, -1, 1, 1, 3, 3}));
  EXPECT_EQ(round_trip({0, 0}, Encoding::uniform(4, 32)), (Numbers{0, 0}));
}

TEST(Quantizing, ErrsByAtMostHalfALevelAtEveryDepth) {
  Random random(0);
  Numbers numbers(20'000);
  for (double& number : numbers) number = random.uniform(-0.7, 0.7);
  numbers[0] = -0.7;
  for (int bits = 1; bits <= 32; ++bits) {
    const double half_level = 0.7 / (std::pow(2, bits) - 1);
    const double error =
        largest_difference(round_trip(numbers, Encoding::uniform(bits, 64)), numbers);
    EXPECT_LE(error, half_level + 2e-16) << bits;  // One rounding of a double.
    EXPECT_GT(error, 0.99 * half_level) << bits;
  }
}

TEST(Floats, RoundToTheirPrecision) {
  EXPECT_EQ(round_trip({0.1}, Encoding::floating(64)), Numbers{0.1});
  EXPECT_EQ(round_trip({0.1}, Encoding::floating(32)), Numbers{0.1F});
  EXPECT_EQ(round_trip({0.1}, Encoding::floating(16)), Numbers{0.0999755859375});
}

}  // namespace
}  // namespace starling::codec_test
